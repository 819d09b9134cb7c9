"""The samples' one pattern of traffic, and lines to build more from."""

from pathlib import Path

SAMPLES = Path(__file__).parents[1] / "samples"
SESSIONS = [
    ["/", "/docs", "/docs/install"],
    ["/", "/pricing", "/signup"],
    ["/docs", "/docs/install", "/pricing"],
    ["/blog", "/blog/hello"],
]


def line(url="/", second=0, address="192.0.2.1", user="-", tail=' "-" "Firefox"'):
    time = f"10/Mar/2026:{10 + second // 3600}:{second // 60 % 60:02}:{second % 60:02} +0000"
    return f'{address} - {user} [{time}] "GET {url} HTTP/1.1" 200 5{tail}\n'


def lines(start, stop):
    return "".join(line(f"/{number}", number) for number in range(start, stop))


def urls(batch):
    return batch.requests["url"].to_list()
