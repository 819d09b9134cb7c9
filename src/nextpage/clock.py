"""Times and durations are whole microseconds, and a time counts from 1970 in UTC."""

SECOND = 1_000_000
DAY = 86_400 * SECOND
NEVER = -(2**63)
"""Earlier than any time."""
