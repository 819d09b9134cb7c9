import socket
import subprocess
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

import nextpage
from nextpage.logs.batch import Batch
from nextpage.logs.layout import Layout
from nextpage.logs.reader import batches
from tests.loopback import free_port

BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:143.0) Gecko/20100101 Firefox/143.0"
FORMATS = {
    "main": """'$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
        '"$http_referer" "$http_user_agent" "$http_x_forwarded_for"'""",
    "json": """escape=json '{"time":"$time_iso8601","ip":"$remote_addr","request":"$request",'
        '"status":"$status","user_agent":"$http_user_agent","referer":"$http_referer"}'""",
    "own": """'$msec|$status|$host|"$http_user_agent"|$remote_addr|$request_method|$request_uri'""",
}
REQUESTS = [
    f"GET / HTTP/1.0\r\nUser-Agent: {BROWSER}",
    f'GET /say"hi" HTTP/1.0\r\nUser-Agent: {BROWSER}\r\nAuthorization: Basic YW5uIFsgImxlZTpw',
    "\x16\x03\x01 nonsense",
    f"GET /missing HTTP/1.0\r\nUser-Agent: {BROWSER}",
    f"GET /docs?page=2 HTTP/1.0\r\nUser-Agent: {BROWSER}\r\nReferer: http://example.org/\\é",
]


@pytest.fixture(scope="module")
def logs(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nginx")
    address = "127.0.0.1", free_port()
    settings = [f"log_format {name} {text}; access_log {name}.log {name};" for name, text in FORMATS.items()]
    settings += [f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")]
    (folder / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ {" ".join(settings)} access_log combined.log combined;
            server {{ listen 127.0.0.1:{address[1]};
                location / {{ return 200 page; }} location /missing {{ return 404; }} }} }}"""
    )
    command = [program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "error.log"]
    with subprocess.Popen(command, env={"TZ": "IST-5:30"}) as server:
        try:
            for request in REQUESTS:
                with connect(address) as client:
                    client.sendall(request.encode() + b"\r\n\r\n")
                    while client.recv(4096):
                        pass
                time.sleep(0.01)
        finally:
            server.terminate()
    return folder


def connect(address):
    for _ in range(200):
        with suppress(ConnectionRefusedError):
            return socket.create_connection(address)
        time.sleep(0.05)
    raise TimeoutError("nginx did not start")


@pytest.mark.parametrize("name", ["combined", *FORMATS])
def test_what_nginx_writes_is_read(name, logs):
    pasted = f"log_format own {FORMATS[name]};" if name == "own" else None
    batch = Batch.join(list(batches(logs / f"{name}.log", Layout(format=pasted))))
    rows = batch.requests.select("address", "agent", "method", "url", "status").rows()
    pages = [("/", 200), ("/say%22hi%22", 200), ("/missing", 404), ("/docs?page=2", 200)]
    served = [(*row[:3], row[3].replace('"', "%22"), row[4]) for row in rows]
    assert served == [("127.0.0.1", BROWSER, "GET", *page) for page in pages]
    assert batch.tally.skipped == {"unreadable": 1}
    assert abs(batch.requests["time"][0].replace(tzinfo=UTC) - datetime.now(UTC)) < timedelta(minutes=20)
    assert [len(session) for session in nextpage.read(logs / f"{name}.log", format=pasted)] == [3]
