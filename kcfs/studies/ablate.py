"""Running a study to its end. Several processes may share the work."""

import os
from pathlib import Path

from filelock import FileLock, Timeout

from kcfs.studies.findings import TableSummary, summarise
from kcfs.studies.options import AblateOptions
from kcfs.studies.plan import Plan, plan_study
from kcfs.studies.plot import plot_study
from kcfs.studies.runs import StudyRun
from kcfs.studies.study import Study, read_study
from kcfs.studies.tables import main_cells, write_tables
from kcfs.support.errors import Interrupted, UsageError
from kcfs.support.progress import log
from kcfs.support.runs import make_run_folder
from kcfs.support.tables import format_table

_LOCK = ".lock"


def ablate(options: AblateOptions) -> Path:
    """Runs `kcfs ablate`: finishes every run of a study, and returns the folder of its tables."""
    if "," in str(options.device) or int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise UsageError(
            "A run takes one GPU. For several, start the study once for each --device."
        )
    study = read_study(options.study)
    name = options.name or study.path.stem
    plans = plan_study(study, options, Path(options.project, name))
    folder = make_run_folder(options.project, name, exist_ok=True)
    # Seed by seed, so that an unfinished study already compares all its variants.
    runs = [
        (f"{row.name} on {plan.table.name}, seed {seed}", row.runs[seed])
        for plan in plans
        for seed in range(len(plan.rows[0].runs))
        for row in plan.rows
    ]
    done = sum(bool(run.result()) for _, run in runs)
    log.info("%s: %d of %d runs are done.", study.title, done, len(runs))
    for wait in (False, True):
        for number, (title, run) in enumerate(runs, start=1):
            if _try_to_finish(run, f"Run {number} of {len(runs)}: {title}", wait):
                _publish(study, plans, folder)
    for summary in _publish(study, plans, folder):
        table = format_table(main_cells(summary))
        log.info("\n%s\n%s\n%s", summary.table.name, table, summary.method)
    log.info("Results are in %s", folder)
    return folder


def _try_to_finish(run: StudyRun, title: str, wait: bool) -> bool:
    """Finishes a run, and returns whether this call did so.

    A finished run is skipped. So is one that another process has locked, unless `wait` is set.
    """
    run.folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(run.folder / _LOCK, timeout=-1 if wait else 0):
            if run.result():
                return False
            log.info("\n%s", title)
            run.finish()
    except Timeout:
        log.info("%s is with another process.", title)
        return False
    except Interrupted as stop:
        raise Interrupted(stop.signal, "Stopped. The same command goes on from here.") from stop
    return True


def _publish(study: Study, plans: list[Plan], folder: Path) -> list[TableSummary]:
    """Writes the tables and the plot from the runs that have finished so far."""
    with FileLock(folder / _LOCK):
        tables = [summarise(plan, study.cumulative) for plan in plans]
        write_tables(folder, study.title, tables)
        plot_study(folder / "table.png", study.title, tables)
    return tables
