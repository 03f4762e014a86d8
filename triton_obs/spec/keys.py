"""Every key of the spec, declared once for reading, for suggestions and for the JSON Schema.

To add a key, declare it here and give the dataclass in model.py a field of the same name with its default.
"""

from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, WithJsonSchema
from typing_extensions import NotRequired, Required, TypedDict

from triton_obs.series.labels import Outcome
from triton_obs.spec import payload, units, values
from triton_obs.spec.model import Probe, Receivers
from triton_obs.spec.selector import counter_selector
from triton_obs.spec.shapes import Data, JsonSchema, Keys, Later, OneOrMany, Scalar, Switch, describe
from triton_obs.spec.tree import is_blank, is_null

_T = TypeVar("_T")
Many = Annotated[list[_T], OneOrMany()]


def doc(description: str) -> Any:
    return Field(description=description)


def _not_empty(items: list[_T]) -> list[_T]:
    if not items:
        raise ValueError("is an empty list. Name at least one, or remove the line.")
    return items


# An editor's YAML parser turns a name such as 123 or true into another type; we read the text.
_TEXT: JsonSchema = {"type": ["string", "number", "boolean"], "minLength": 1, "maxLength": values.MAX_TEXT}
_COUNT: JsonSchema = {"type": ["integer", "string"], "minimum": 1, "pattern": "^[0-9]+$"}
_DURATION: JsonSchema = {"type": "string", "pattern": "^\\s*([0-9.,]+\\s*[A-Za-zµμ]+\\s*)+$"}
_PERCENT: JsonSchema = {"type": "string", "pattern": "^\\s*[0-9.,]+\\s*(%|percent)\\s*$"}
_TARGET: JsonSchema = {
    "type": ["string", "number"],
    "pattern": "^\\s*0?[0-9]{0,2}([.,][0-9]+)?\\s*(%|percent)?\\s*$",
    "exclusiveMinimum": 0.5,
    "exclusiveMaximum": 100,
}
_JSON: JsonSchema = {"type": ["object", "string"]}
_URL: JsonSchema = {"type": "string", "pattern": "^https?://"}
_FLAG = Scalar(values.flag, {"enum": [True, False, "true", "false", "yes", "no", "on", "off"]})

Text = Annotated[str, Scalar(values.text, _TEXT)]
ExactName = Annotated[str, Scalar(values.exact_name, _TEXT)]
Flag = Annotated[bool, _FLAG]
Url = Annotated[str, Scalar(values.base_url, _URL)]
Selector = Annotated[str, Scalar(counter_selector, {"type": "string"})]
Threshold = Annotated[Decimal, Scalar(units.parse_threshold, _DURATION)]
Target = Annotated[
    Decimal, Scalar(units.parse_target, _TARGET), doc("The share that must be good, such as 99.9%.")
]
SloName = Annotated[Text, doc("The `slo` label. With a name of its own, history outlives a new threshold.")]


class RatioKeys(TypedDict):
    target: Target
    name: NotRequired[SloName]


class ThresholdKeys(RatioKeys):
    under: Annotated[Threshold, doc("A slower request is bad, such as 200ms.")]


class CustomKeys(TypedDict):
    name: Annotated[Text, doc("The `slo` label.")]
    target: Target
    total: Annotated[Selector, doc("A plain PromQL selector of the counter of all events.")]
    bad: Annotated[Selector, doc("A plain PromQL selector of the counter of bad events.")]


Ratio = Annotated[RatioKeys, Keys("{target: 99.9%, name: answered}, or just 99.9%", short=("target",))]
Thresholds = Many[Annotated[ThresholdKeys, Keys("{target: 99%, under: 200ms}")]]
Customs = Many[Annotated[CustomKeys, Keys("{name: gateway, target: 99%, total: a_total, bad: b_total}")]]


class ProbeKeys(TypedDict, total=False):
    every: Annotated[float, Scalar(values.probe_interval, _DURATION), doc("How often to send. Default: 30s.")]
    under: Annotated[Threshold, AfterValidator(float), doc("A slower answer fails the probe. Default: 5s.")]
    version: Annotated[
        str, Scalar(values.version, _COUNT | {"minimum": 0}), doc("The version that must be answering.")
    ]
    payload: Annotated[
        str, Data(payload.request_body, _JSON), doc("The request's body. Default: built from the metadata.")
    ]
    expect: Annotated[
        str, Data(payload.expected_outputs, _JSON), doc("Output names and their expected data.")
    ]


def _named_values(example: str) -> Callable[[object], object]:
    def read(value: object) -> object:
        if is_blank(value):
            return {}
        if not isinstance(value, dict):
            raise ValueError(f"is {describe(value)}. Write names and values, such as {example}.")
        return {name: None if is_null(item) else item for name, item in value.items()}

    return read


Labels = Annotated[
    dict[Annotated[str, Scalar(values.label_name, {})], Text | None],
    BeforeValidator(_named_values("{team: search}")),
    WithJsonSchema(
        {
            "type": "object",
            "propertyNames": {"pattern": f"^{values.LABEL_NAME}$"},
            "additionalProperties": {"anyOf": [_TEXT, {"type": "null"}]},
        }
    ),
]


Count = Annotated[Decimal, Scalar(lambda typed: Decimal(values.count(typed)), _COUNT)]
Wait = Annotated[Decimal, Scalar(values.wait, _DURATION)]
Share = Annotated[Decimal, Scalar(values.share, _PERCENT)]
Factor = Annotated[Decimal, Scalar(units.parse_factor, {"type": ["number", "string"], "minimum": 1})]
Size = Annotated[Decimal, Scalar(units.parse_size, {"type": "string"})]


class ModelAlertKeys(TypedDict, total=False):
    load_failures: Annotated[Count, doc("Failed loads in 30 minutes. Default: 3.")]
    load_time: Annotated[Wait, doc("A longer load is slow. Default: 5m.")]
    reloads: Annotated[Count, doc("Loads on one pod in an hour. Default: 5.")]
    version_drift: Annotated[Wait, doc("How long replicas may serve different versions. Default: 2h.")]
    queue_time: Annotated[Threshold, doc("Mean wait beyond the batcher's own delay. Default: 100ms.")]
    queue_batches: Annotated[Factor, doc("Queue depth, in full batches for each instance. Default: 1.")]
    queue_full: Annotated[Share, doc("Queue depth, as a share of its limit. Default: 90%.")]
    latency_rise: Annotated[Factor, doc("p99, as a multiple of its baseline. Default: 2.")]


class AlertKeys(ModelAlertKeys, total=False):
    gpu_memory: Annotated[Share, doc("GPU memory in use. Default: 95%.")]
    gpu_leak: Annotated[Size, doc("Unexplained growth of GPU memory in 30 minutes. Default: 1GiB.")]
    gpu_throttled: Annotated[Share, doc("Share of the time with the clocks held down. Default: 10%.")]
    gpu_idle: Annotated[Share, doc("A less busy GPU is idle. Default: 20%.")]
    cpu_busy: Annotated[Share, doc("A busier CPU is the bottleneck beside an idle GPU. Default: 90%.")]
    restarts: Annotated[Count, doc("Restarts of a container in 30 minutes. Default: 3.")]
    pod_pending: Annotated[Wait, doc("How long a pod may be pending. Default: 15m.")]
    telemetry_dropped: Annotated[Share, doc("Share of spans or series that are lost. Default: 1%.")]


class DefaultsKeys(TypedDict, total=False):
    owner: Annotated[Text, doc("The team that gets the model's alerts. Default: unowned.")]
    namespace: Annotated[ExactName, doc("Default: every namespace, each judged apart.")]
    clusters: Annotated[
        Many[ExactName],
        AfterValidator(lambda names: tuple(sorted(set(_not_empty(names))))),
        doc("The clusters that the entry is for, chosen by --cluster. Default: all."),
    ]
    page: Annotated[Flag, doc("false makes tickets of all of the model's alerts. Default: true.")]
    scale_to_zero: Annotated[Flag, doc("true if having no replica is not downtime. Default: false.")]
    labels: Annotated[Labels, doc("Labels added to the model's alerts, for routing.")]
    runbook: Annotated[
        str, Scalar(values.link, _URL), doc("The owner's own runbook, which the model's alerts also link to.")
    ]
    thresholds: Annotated[
        ModelAlertKeys, Keys("{queue_time: 2s}"), doc("When the model's operational alerts fire.")
    ]
    failures: Annotated[
        Many[Annotated[Outcome, Scalar(values.failure, {"enum": list(values.FAILURES)})]],
        AfterValidator(lambda outcomes: frozenset(_not_empty(outcomes))),
        doc("The outcomes that count against availability. Default: rejected, backend, other."),
    ]
    probe: Annotated[
        ProbeKeys,
        Keys("{every: 30s, under: 5s}, or just true"),
        AfterValidator(lambda stated: Probe(**stated)),
        Switch(_FLAG),
        doc("A synthetic inference that feeds uptime. Default: false."),
    ]
    availability: Annotated[Ratio, doc("The share of requests that do not fail.")]
    uptime: Annotated[Ratio, doc("The share of time during which some replica can serve.")]
    latency: Annotated[Thresholds, doc("The share of requests answered within a threshold.")]
    first_response: Annotated[Thresholds, doc("The share of streams that begin within a threshold.")]


class ModelKeys(DefaultsKeys, total=False):
    name: Required[
        Annotated[str, Scalar(values.model_name, _TEXT), doc("A model's name, or a glob with * and ?.")]
    ]
    custom: Annotated[Customs, doc("Objectives over any two counters, such as a gateway's.")]


class TierKeys(TypedDict):
    spend: Annotated[Decimal, Scalar(values.spend, _PERCENT), doc("A share of the window's budget.")]
    within: Annotated[int, Scalar(values.within, _DURATION), doc("From 10m up to the window.")]


Tiers = Annotated[Many[Annotated[TierKeys, Keys("{spend: 2%, within: 1h}")]], AfterValidator(_not_empty)]


class BurnKeys(TypedDict, total=False):
    min_bad_events: Annotated[
        int, Scalar(values.count, _COUNT), doc("Fewer bad events raise no burn alert. Default: 5.")
    ]
    page: Annotated[Tiers, doc("When to page. Default: 2% within 1h, or 5% within 6h.")]
    ticket: Annotated[Tiers, doc("When to raise a ticket. Default: 10% within 3d.")]


class LinksKeys(TypedDict, total=False):
    grafana: Annotated[Url, doc("Grafana's base URL, for links from alerts to dashboards.")]
    runbooks: Annotated[Url, doc("The base URL at which the runbooks are served.")]


class SourcesKeys(TypedDict, total=False):
    logs: Annotated[Text, doc("The uid of Grafana's Loki datasource that holds Triton's logs.")]
    traces: Annotated[Text, doc("The uid of Grafana's Tempo datasource that holds Triton's traces.")]
    gateway_retries: Annotated[Selector, doc("A plain PromQL selector of the gateway's counter of retries.")]


class ReceiverKeys(TypedDict):
    page: Annotated[Text, doc("The Alertmanager receiver that wakes the owner.")]
    ticket: Annotated[Text, doc("The receiver for what can wait.")]


OwnersReceivers = Annotated[
    dict[
        str,
        Annotated[
            ReceiverKeys,
            Keys("{page: search-pager, ticket: search-chat}, or one name", short=("page", "ticket")),
            AfterValidator(lambda stated: Receivers(**stated)),
        ],
    ],
    BeforeValidator(_named_values("{search: search-pager}")),
]

Defaults = Annotated[DefaultsKeys, Keys("{owner: ml-platform}")]
Model = Annotated[ModelKeys, Keys("{name: bert, availability: 99.9%}")]


class FileKeys(TypedDict, total=False):
    apiVersion: Required[Annotated[str, Scalar(values.api_version, {"const": values.API_VERSION})]]
    window: Annotated[
        int, Scalar(values.window, _DURATION), doc("The rolling window, 7 to 90 whole days. Default: 30d.")
    ]
    platform_owner: Annotated[Text, doc("Gets alerts about GPUs, nodes and telemetry. Default: unowned.")]
    receivers: Annotated[OwnersReceivers, doc("Each owner's receivers in your Alertmanager.")]
    thresholds: Annotated[AlertKeys, Keys("{gpu_memory: 98%}"), doc("When the operational alerts fire.")]
    sources: Annotated[SourcesKeys, Keys("{logs: loki}"), doc("What dashboards show from other systems.")]
    links: Annotated[LinksKeys, Keys("{grafana: https://grafana.example.com}"), doc("Where alerts link to.")]
    burn: Annotated[
        BurnKeys, Keys("{page: {spend: 2%, within: 1h}}"), doc("When spending the budget alerts.")
    ]
    defaults: Annotated[Defaults, Later(), doc("Values for this file's models that do not state their own.")]
    models: Annotated[Many[Model], Later(), doc("What each model promises. One entry applies to a model.")]


File = Annotated[FileKeys, Keys("apiVersion: triton-obs/v1, then models:", extensions=True)]

FILE: TypeAdapter[FileKeys] = TypeAdapter(File)
DEFAULTS: TypeAdapter[DefaultsKeys] = TypeAdapter(Defaults)
MODEL: TypeAdapter[ModelKeys] = TypeAdapter(Model)


def schema() -> JsonSchema:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **FILE.json_schema(),
        "title": "triton-obs spec",
    }
