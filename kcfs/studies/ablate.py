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
    """Returns the folder of the tables."""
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
    log.info(
        "%s: %d of %d runs are done.",
        study.title,
        sum(bool(run.result()) for _, run in runs),
        len(runs),
    )
    for wait in (False, True):
        for number, (called, run) in enumerate(runs, start=1):
            if _take_on(run, f"Run {number} of {len(runs)}: {called}", wait):
                _publish(study, plans, folder)
    for findings in _publish(study, plans, folder):
        log.info(
            "\n%s\n%s\n%s", findings.table.name, format_table(main_cells(findings)), findings.method
        )
    log.info("Results are in %s", folder)
    return folder


def _take_on(run: StudyRun, called: str, wait: bool) -> bool:
    """Finishes a run, unless it is done or, without `wait`, another process has it."""
    run.folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(run.folder / _LOCK, timeout=-1 if wait else 0):
            if run.result():
                return False
            log.info("\n%s", called)
            run.finish()
    except Timeout:
        log.info("%s is with another process.", called)
        return False
    except Interrupted as stop:
        raise Interrupted(stop.signal, "Stopped. The same command goes on from here.") from stop
    return True


def _publish(study: Study, plans: list[Plan], folder: Path) -> list[TableSummary]:
    with FileLock(folder / _LOCK):
        tables = [summarise(plan, study.cumulative) for plan in plans]
        write_tables(folder, study.title, tables)
        plot_study(folder / "table.png", study.title, tables)
    return tables
