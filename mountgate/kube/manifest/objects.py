"""The parts of Kubernetes' API that bear on volumes. Other fields are ignored."""

from typing import Annotated, Any

import msgspec

Document = dict[str, Any]
"""An object as JSON or YAML gives it."""

Mode = Annotated[int, msgspec.Meta(ge=0, le=0o777)]
Id = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
Quantity = str | int | float


class _Fields(msgspec.Struct, rename="camel", frozen=True, kw_only=True, omit_defaults=True):
    pass


class Metadata(_Fields, frozen=True):
    name: str = ""
    namespace: str = "default"
    uid: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Item(_Fields, frozen=True):
    key: str
    path: str
    mode: Mode | None = None


class ObjectSource(_Fields, frozen=True):
    """A ConfigMap or a Secret, as a volume or as one source of a projected volume."""

    name: str = ""
    secret_name: str = ""
    items: list[Item] = []
    optional: bool = False
    default_mode: Mode = 0o644

    @property
    def object_name(self) -> str:
        return self.secret_name or self.name


class FieldRef(_Fields, frozen=True):
    field_path: str


class ResourceFieldRef(_Fields, frozen=True):
    resource: str
    container_name: str = ""
    divisor: Quantity = "1"


class DownwardItem(_Fields, frozen=True):
    path: str
    field_ref: FieldRef | None = None
    resource_field_ref: ResourceFieldRef | None = None
    mode: Mode | None = None


class DownwardSource(_Fields, frozen=True):
    items: list[DownwardItem] = []
    default_mode: Mode = 0o644


class TokenSource(_Fields, frozen=True):
    path: str = ""
    audience: str = ""
    expiration_seconds: int = 3600


class VolumeProjection(_Fields, frozen=True):
    service_account_token: TokenSource | None = None
    secret: ObjectSource | None = None
    config_map: ObjectSource | None = None
    downward_api: DownwardSource | None = msgspec.field(default=None, name="downwardAPI")


class ProjectedSource(_Fields, frozen=True):
    sources: list[VolumeProjection] = []
    default_mode: Mode = 0o644


class EmptyDirSource(_Fields, frozen=True):
    medium: str = ""
    size_limit: Quantity | None = None


class HostPathSource(_Fields, frozen=True):
    path: str
    type: str = ""


class VolumeSpec(VolumeProjection, frozen=True, kw_only=True):
    name: str
    projected: ProjectedSource | None = None
    empty_dir: EmptyDirSource | None = None
    host_path: HostPathSource | None = None

    @property
    def kind(self) -> str:
        sources = {
            "secret": self.secret,
            "configMap": self.config_map,
            "downwardAPI": self.downward_api,
            "projected": self.projected,
            "hostPath": self.host_path,
        }
        return next((kind for kind, source in sources.items() if source is not None), "emptyDir")

    @property
    def projections(self) -> list[VolumeProjection]:
        return self.projected.sources if self.projected else [self]

    @property
    def default_mode(self) -> int | None:
        """None for a volume that is not filled from the API."""
        source = self.projected or self.secret or self.config_map or self.downward_api
        return source.default_mode if source else None

    @property
    def from_api(self) -> bool:
        return self.default_mode is not None


class MountSpec(_Fields, frozen=True):
    name: str
    mount_path: str
    sub_path: str = ""
    sub_path_expr: str = ""
    read_only: bool | None = None
    recursive_read_only: str | None = None
    mount_propagation: str | None = None


class VariableSource(_Fields, frozen=True):
    field_ref: FieldRef | None = None


class Variable(_Fields, frozen=True):
    name: Any = ""
    value: Any = ""
    value_from: VariableSource = VariableSource()


class SecurityContext(_Fields, frozen=True):
    run_as_user: Id | None = None
    run_as_group: Id | None = None
    fs_group: Id | None = None
    supplemental_groups: list[Id] = []


class Resources(_Fields, frozen=True):
    limits: dict[str, Quantity] = {}
    requests: dict[str, Quantity] = {}


class ContainerSpec(_Fields, frozen=True):
    name: str
    image: str = ""
    command: list[str] = []
    env: list[Variable] = []
    volume_mounts: list[MountSpec] = []
    resources: Resources = Resources()
    security_context: SecurityContext = SecurityContext()


class PodSpec(_Fields, frozen=True):
    containers: Annotated[list[ContainerSpec], msgspec.Meta(min_length=1)]
    init_containers: list[ContainerSpec] = []
    volumes: list[VolumeSpec] = []
    security_context: SecurityContext = SecurityContext()

    @property
    def all_containers(self) -> list[ContainerSpec]:
        return [*self.init_containers, *self.containers]


class _Object(_Fields, tag_field="kind", tag=True, frozen=True):
    metadata: Metadata = Metadata()

    @property
    def key(self) -> "Key":
        return str(self.__struct_config__.tag), self.metadata.namespace, self.metadata.name


class PodObject(_Object, tag="Pod", frozen=True, kw_only=True):
    spec: PodSpec


class Secret(_Object, frozen=True):
    data: dict[str, bytes] = {}
    string_data: dict[str, str] = {}

    @property
    def content(self) -> dict[str, bytes]:
        return self.data | {key: text.encode() for key, text in self.string_data.items()}


class ConfigMap(_Object, frozen=True):
    data: dict[str, str] = {}
    binary_data: dict[str, bytes] = {}

    @property
    def content(self) -> dict[str, bytes]:
        return self.binary_data | {key: text.encode() for key, text in self.data.items()}


Object = PodObject | Secret | ConfigMap
Key = tuple[str, str, str]
"""Kind, namespace and name."""


# Built at import, since that is slow and would otherwise be done again in every forked driver.
_DECODER: msgspec.json.Decoder[Object] = msgspec.json.Decoder(Object)


def parse(document: Document) -> Object:
    return _DECODER.decode(msgspec.json.encode(document))
