"""Time zones given by abbreviation, many of which mean several zones."""

import re
from datetime import datetime, timedelta, timezone, tzinfo

from mist_dist.errors import InputError

HOURS = {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10}
HOURS |= {"CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3, "JST": 9}
HOURS |= {"KST": 9, "AEST": 10, "AEDT": 11, "UTC": 0, "GMT": 0}
# Also the names of China's, Cuba's, the Philippines' and Bangladesh's time, except in this company.
AMERICAN = {"EST", "EDT", "MST", "MDT", "PDT"}
USUAL_HOURS = {"CST": -6, "CDT": -5, "PST": -8, "BST": 1}
COMPANY = {"CST": AMERICAN, "CDT": AMERICAN, "PST": AMERICAN, "BST": {"GMT", "UTC"}}


class LocalZone(tzinfo):
    """A zone of which only the name is known. Its times count as their clocks showed them."""

    def __init__(self, name: str) -> None:
        self._name = name

    def tzname(self, moment: datetime | None) -> str:
        return self._name

    def utcoffset(self, moment: datetime | None) -> None:
        return None

    def dst(self, moment: datetime | None) -> None:
        return None


def zone_of(name: str | None, offset: int | None, usual: bool) -> tzinfo | None:
    """For dateutil's `tzinfos`. If `usual`, CST and the like have their usual meanings."""
    if offset is not None:
        return timezone(timedelta(seconds=offset), name or "")
    if name is None:
        return None
    hours = (HOURS | USUAL_HOURS if usual else HOURS).get(name)
    if hours is not None:
        return timezone(timedelta(hours=hours), name)
    if not re.fullmatch(r"[A-Z]{1,4}T|WI[BT]A?", name):
        raise ValueError("not a zone")
    return LocalZone(name)


def needs_usual_zones(names: set[str], has_offsets: bool) -> bool:
    """Whether the unsure ones among a column's zone `names` must be given an offset.

    One zone's clock is time enough, with or without its summer time. Several must be told apart.
    """
    unsure = names - HOURS.keys()
    if not unsure or not (has_offsets or len({re.sub("[SD]T$", "", n) for n in unsure}) > 1):
        return False
    if lonely := sorted(name for name in unsure if not COMPANY.get(name, set()) & names):
        raise InputError(
            f"the times are in several zones, and {lonely[0]} is the name of more than one, or of "
            "none that is known: replace it with its offset, such as -06:00 or +08:00"
        )
    return True
