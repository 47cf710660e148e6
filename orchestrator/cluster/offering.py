"""What a head has to be fetched, besides the journal."""

from pathlib import Path
from typing import Any

from grovetune.analysis.standings import BEST_FEW, answers, worth_keeping
from grovetune.errors import GrovetuneError
from grovetune.folders.copying import LocalFolder
from grovetune.folders.homes import Homes, has_files
from grovetune.folders.transfer import DirectoryTransfer
from grovetune.study.events import FolderPlaced
from grovetune.study.journal_file import JOURNAL, has_writer
from grovetune.study.study import Study
from grovetune.trials.logs import LOGS


def describe(out: Path) -> dict[str, Any]:
    """The files of the best trials, where any are that the head lacks, and the logs' sizes."""
    study, has_ended = Study.open(out), not has_writer(out / JOURNAL)
    count = (study.runs[-1].launch or {}).get("keep_best") or BEST_FEW
    best = [trial for trial in (*worth_keeping(study, count), *answers(study)) if trial.finished]
    homes = Homes(out, study.key, token="", on_cluster=True)
    # A driver collects them as it goes, but it may have been killed.
    locations = [each for trial in best if (each := trial.checkpoint_location)]
    places = [each for each in locations if each.path and not has_files(homes.in_results(each.id))]
    absent = [place for place in places if has_ended and not _collect(place, homes)]
    logs = LocalFolder(out / LOGS).listing() if has_ended else []
    return {
        "folders": {
            each.id: LocalFolder(homes.in_results(each.id)).listing() for each in locations
        },
        "absent": {place.id: place.stored for place in absent},
        "logs": {entry.name: entry.size for entry in logs},
    }


def _collect(place: FolderPlaced, homes: Homes) -> bool:
    import ray

    from grovetune.tune.node_folders import holder_of

    ray.init("auto", ignore_reinit_error=True, logging_level="ERROR")
    try:
        return DirectoryTransfer(homes, holder_of).collect(place)
    except OSError as error:
        raise GrovetuneError(f"trial {place.id}'s folder on {place.node}: {error}") from None
