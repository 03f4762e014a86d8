"""The Grafana dashboards. They name no model, so their size does not depend on the spec's."""

from triton_obs.bundle.dashboards import debug, executive, navigation, on_call
from triton_obs.bundle.dashboards.grafana import dashboard
from triton_obs.bundle.dashboards.navigation import DEBUG, EXECUTIVE, ON_CALL
from triton_obs.bundle.dashboards.terms import CLOSE_UP, FLEET
from triton_obs.spec.model import Spec


def dashboard_files(spec: Spec) -> dict[str, str]:
    contents = {
        EXECUTIVE: (executive.sections(spec), []),
        ON_CALL: (on_call.sections(spec), navigation.rollout_markers(FLEET)),
        DEBUG: (debug.sections(spec), navigation.rollout_markers(CLOSE_UP)),
    }
    return {
        f"dashboards/{board.name}.json": dashboard(
            uid=board.uid,
            title=f"Triton / {board.title}",
            about=board.about,
            since=board.since,
            refresh=board.refresh,
            variables=navigation.variables(board),
            links=navigation.menu(board),
            annotations=markers,
            sections=sections,
        )
        for board, (sections, markers) in contents.items()
    }
