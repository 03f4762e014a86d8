"""`triton-obs demo`."""

import os
import subprocess
import sys
from datetime import datetime, timezone
from pathlib import Path

import click

from triton_obs.demo.cache import ProgramUnavailable
from triton_obs.demo.exporter import TRITON_OBS
from triton_obs.demo.programs import find_program
from triton_obs.demo.screen import Screen
from triton_obs.demo.signals import exit_on_signals
from triton_obs.demo.stack import running_stack
from triton_obs.demo.tour import SPEC_FILE, Tour
from triton_obs.demo.triton_wheel import TritonCannotRun, find_triton
from triton_obs.spec.load import load_spec


@click.command("demo")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="out/demo",
    show_default=True,
    help="Folder for the generated bundle and the report.",
)
@click.option("--keep-running", is_flag=True, help="After the page, heal the models and run until Ctrl-C.")
def command(output: Path, keep_running: bool) -> None:
    """Watch a real Triton's failures become a real Prometheus page.

    Runs on this machine's CPU and loopback, and ends by itself within five minutes. Programs that are not on
    PATH are fetched once into $TRITON_OBS_CACHE (default ~/.cache/triton-obs).
    """
    exit_on_signals()
    try:
        find_triton()
        find_program("prometheus")
        promtool = find_program("promtool")
    except ProgramUnavailable as error:
        _generate(output, Screen())
        if not isinstance(error, TritonCannotRun):
            raise
        click.echo(f"{error}\nThe live part of the demo is left out. The bundle is in {output}.", err=True)
        return

    screen = Screen()
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(promtool.parent)])  # for `generate`
    _generate(output, screen)
    screen.say("Starting Triton, the exporter and Prometheus.")
    started = datetime.now(timezone.utc)
    with running_stack(SPEC_FILE, output) as stack:
        tour = Tour(load_spec(SPEC_FILE), stack, screen)
        tour.run()
        report = output / "report.html"
        _run(
            "report",
            f"--prometheus={stack.prometheus.url}",
            f"--since={started:%Y-%m-%dT%H:%M}Z",
            output=report,
        )
        screen.say(f"Open {report} for the report on these minutes.")
        if keep_running:
            tour.keep_running()
    screen.say(f"All stopped (--keep-running keeps it up). The bundle is in {output}.", "")


def _generate(output: Path, screen: Screen) -> None:
    screen.say(f"Generating the bundle into {output} from this spec:")
    screen.show(SPEC_FILE.read_text(encoding="utf-8").strip())
    _run("generate", output=output)


def _run(name: str, *flags: str, output: Path) -> None:
    # The user's credentials are for their own Prometheus.
    env = {key: value for key, value in os.environ.items() if not key.startswith("TRITON_OBS_PROMETHEUS")}
    command = [*TRITON_OBS, name, str(SPEC_FILE), f"--output={output}", *flags]
    if status := subprocess.run(command, stdout=subprocess.DEVNULL, env=env).returncode:
        sys.exit(status)
