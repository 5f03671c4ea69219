"""What a capture or a dataset holds, from its manifests alone."""

from agora.store.collection import Data
from agora.store.coverage import coverage_warnings
from agora.store.manifests import Json


def summarize(data: Data) -> Json:
    statistics = data.statistics
    shape = data.schema["streams"].get("frames", {}).get("shape")
    return {
        "kind": data.kind,
        **statistics,
        "size": shape[1::-1] if shape else None,
        "rate": data.rate,
        "settings": data.settings,
        "warnings": split_warnings(statistics) + coverage_warnings(statistics),
    }


def split_warnings(statistics: Json) -> list[str]:
    return [
        f"the {name} split is empty, as no map's seed hashed into it: "
        "add episodes, or change --val and --test"
        for name in statistics.get("empty_splits", ())
    ]
