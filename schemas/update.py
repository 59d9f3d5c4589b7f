"""Writes the published JSON Schemas from the models: `python -m schemas.update`."""

import json
from pathlib import Path

from liftbench.compare.model import Comparison
from liftbench.evidence.model import Evidence

FOLDER = Path(__file__).parent
MODELS = {"evidence.schema.json": Evidence, "comparison.schema.json": Comparison}


def schema(model):
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **model.model_json_schema()}


if __name__ == "__main__":
    for name, model in MODELS.items():
        (FOLDER / name).write_text(json.dumps(schema(model), indent=2, ensure_ascii=False) + "\n")
