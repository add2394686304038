"""A schedule in words."""

from plimsoll.api.deployment import Scaling
from plimsoll.api.status import ScheduleStatus
from plimsoll.messages.figures import counted
from plimsoll.planning.schedule import End, end_of

_ENTRIES: dict[End, str] = {
    "Duration": "from {when} for {duration}",
    "Hours": "during {when}",
    "NextEntry": "from {when} until the next entry",
    "Midnight": "from {when} until midnight",
}


def schedule_words(scaling: Scaling, *, is_timeless: bool) -> str:
    """Each entry, with what ends it."""
    entries = (
        f"at least {counted(max(each.min_replicas, scaling.min_replicas), 'replica')} "
        + _ENTRIES[end_of(each, scaling)].format(
            when=f'"{each.cron}" ({each.time_zone})', duration=each.duration
        )
        for each in scaling.schedule
    )
    return "; ".join(entries) + ". This plan and its cost are for the schedule's highest count" * is_timeless


def floor_words(schedule: ScheduleStatus) -> str:
    """What it asks for now, and next."""
    words = f"at least {counted(schedule.min_replicas, 'replica')} "
    words += f"ready by {schedule.ready_by}" if schedule.ready_by else "now"
    return words + f", and {schedule.next_min_replicas} from {schedule.next_at}" * bool(schedule.next_at)
