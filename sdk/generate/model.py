"""The description's schemas and methods, in terms that both languages have."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

Schema = dict[str, Any]


@dataclass(frozen=True)
class Type:
    """`kind` is a JSON Schema type, or one of any, literal, map, union and named."""

    kind: str
    name: str = ""
    of: tuple[Type, ...] = ()


NULL = Type("null")


@dataclass
class Field:
    name: str
    type: Type
    is_required: bool
    about: str = ""


@dataclass
class Record:
    name: str
    fields: list[Field]
    base: str | None = None


@dataclass
class Method:
    wire_name: str
    kind: str
    about: str
    result: Type
    """Of a stream, that of each item."""
    positional: list[Field] = field(default_factory=list)
    named: list[Field] = field(default_factory=list)

    @property
    def group(self) -> str:
        prefix = self.wire_name.rpartition(".")[0]
        return {"task": "tasks", "group": "groups", "host": "hosts"}.get(prefix, prefix)

    @property
    def name(self) -> str:
        return self.wire_name.rpartition(".")[2]


def camel(name: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in name.split("_"))


def union(types: list[Type]) -> Type:
    members = tuple(dict.fromkeys(member for it in types for member in (it.of if it.kind == "union" else (it,))))
    return members[0] if len(members) == 1 else Type("union", of=members)


def without_null(type: Type) -> Type:
    return union([it for it in type.of if it != NULL]) if type.kind == "union" else type


class Api:
    def __init__(self, description: Schema) -> None:
        self.schemas: dict[str, Schema] = description["components"]["schemas"]
        self.records: dict[str, Record] = {}
        self.aliases: dict[str, Type] = {}
        for name, schema in self.schemas.items():
            type = self.type_of(schema, self.name_of(name))
            if type != Type("named", self.name_of(name)):
                self.aliases[self.name_of(name)] = type
        self.methods = [self.method(it) for it in description["methods"]]

    @staticmethod
    def name_of(schema: str) -> str:
        """The schemas of whole lines have lower-case names, and some share a word with another."""
        names = {"Error": "ErrorFacts", "Range_of_uint64": "Range"}
        return names.get(schema, camel(schema) + "Report" * schema[0].islower())

    @property
    def error_codes(self) -> list[str]:
        return [it.name for it in self.aliases["ErrorCode"].of]

    @property
    def groups(self) -> list[str]:
        return [group for group in dict.fromkeys(it.group for it in self.methods) if group]

    def method(self, described: Schema) -> Method:
        result = described.get("x-item", described["result"]["schema"])
        name, about = described["name"], described["description"].replace("\n", " ")
        method = Method(name, described["x-kind"], about, self.type_of(result, camel(result.get("title", ""))))
        for param in described["params"]:
            is_target = param["name"] in ("worker", "task", "dispatch", "continues") or (name, param["name"]) == ("diff", "name")
            type = Type("named", "Ref") if is_target else without_null(self.type_of(param["schema"], ""))
            if param["name"] == "needs":
                type = Type("array", of=(Type("named", "Ref"),))
            is_positional = param["required"] or (name, param["name"]) == ("task.spawn", "prompt")
            # The connection sets the window.
            if param["name"] != "window":
                made = Field(param["name"], type, param["required"], param["description"].replace("\n", " "))
                (method.positional if is_positional else method.named).append(made)
        return method

    def type_of(self, schema: Schema | bool, name: str) -> Type:
        """Any record that it takes is called `name`."""
        if isinstance(schema, bool):
            return Type("any")
        alternatives = schema.get("oneOf") or schema.get("anyOf") or []
        if "properties" in schema or (alternatives and all("properties" in it for it in alternatives)):
            return self.record(schema, name)
        if "$ref" in schema:
            return Type("named", self.name_of(schema["$ref"].rpartition("/")[2]))
        if "const" in schema or "enum" in schema:
            return union([NULL if it is None else Type("literal", it) for it in schema.get("enum") or [schema["const"]]])
        if alternatives:
            return union([self.type_of(it, name + str(at or "")) for at, it in enumerate(alternatives)])
        kinds = schema.get("type", "any")
        return union([self.plain(kind, schema, name) for kind in ([kinds] if isinstance(kinds, str) else kinds)])

    def plain(self, kind: str, schema: Schema, name: str) -> Type:
        if kind == "array":
            return Type(kind, of=(self.type_of(schema["items"], name + "Item"),))
        if kind == "object":
            return Type("map", of=(self.type_of(schema.get("additionalProperties", True), name + "Value"),))
        return Type(kind)

    def record(self, schema: Schema, name: str) -> Type:
        fields = self.fields(schema, name)
        variants = [self.resolved(it) for it in schema.get("oneOf") or schema.get("anyOf") or []]
        tags = [next((it["const"] for it in variant.get("properties", {}).values() if "const" in it), None) for variant in variants]
        if variants and all(tags):
            tagged = {camel(str(tag)): self.fields(it, name + camel(str(tag))) for tag, it in zip(tags, variants, strict=True)}
            return self.tagged(name, fields, tagged)
        # With no tag to narrow by, each variant's fields are optional.
        for variant in variants:
            known = {it.name for it in fields}
            for more in self.fields(variant, name):
                if more.name not in known:
                    fields.append(Field(more.name, more.type, all(more.name in it.get("required", []) for it in variants)))
        if {"verdict", "exit", "reason"} <= {it.name for it in fields}:
            return self.by_verdict(name, fields)
        self.records[name] = Record(name, fields)
        return Type("named", name)

    def by_verdict(self, name: str, fields: list[Field]) -> Type:
        """Only an exit has `exit`, so that a program has to look at the verdict first."""
        own = {"live": [], "exited": ["exit"], "unverifiable": ["reason"]}
        variants = {
            camel(verdict): [Field("verdict", Type("literal", verdict), True)]
            + [Field(it.name, without_null(it.type), True) for it in fields if it.name in names]
            for verdict, names in own.items()
        }
        return self.tagged(name, [it for it in fields if it.name not in ("verdict", "exit", "reason")], variants)

    def tagged(self, name: str, common: list[Field], variants: dict[str, list[Field]]) -> Type:
        base = f"{name}Base" if common else None
        if base:
            self.records[base] = Record(base, common)
        for tag, fields in variants.items():
            self.records[name + tag] = Record(name + tag, [it for it in fields if it.name not in {c.name for c in common}], base)
        return union([Type("named", name + tag) for tag in variants])

    def fields(self, schema: Schema, name: str) -> list[Field]:
        inherited = self.fields(self.resolved({"$ref": schema["$ref"]}), name) if "$ref" in schema else []
        own = schema.get("properties", {}).items()
        return inherited + [Field(key, self.type_of(it, name + camel(key)), key in schema.get("required", [])) for key, it in own]

    def resolved(self, schema: Schema) -> Schema:
        return self.schemas[schema["$ref"].rpartition("/")[2]] if list(schema) == ["$ref"] else schema
