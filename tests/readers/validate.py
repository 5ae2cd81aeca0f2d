"""validate.py SCHEMA PROFILE...: also fails for a key that the schema does not describe."""

import json
import sys

import jsonschema


def check_keys(value, schema, definitions):
    parts = [schema]
    while "$ref" in parts[-1]:
        parts.append(definitions[parts[-1]["$ref"].split("/")[-1]])
    if isinstance(value, list):
        for item in value:
            check_keys(item, parts[-1]["items"], definitions)
    elif isinstance(value, dict) and "additionalProperties" not in parts[-1]:
        described = {key: inner for part in parts for key, inner in part.get("properties", {}).items()}
        for key, item in value.items():
            check_keys(item, described[key], definitions)


whole, *profiles = (json.load(open(path, encoding="ascii")) for path in sys.argv[1:])
jsonschema.Draft202012Validator.check_schema(whole)
for profile in profiles:
    jsonschema.Draft202012Validator(whole).validate(profile)
    check_keys(profile, whole, whole["$defs"])
