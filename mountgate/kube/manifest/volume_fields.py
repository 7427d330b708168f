"""The fields of a volume and of a mount in Kubernetes 1.34, and the values that each takes."""

import re
from decimal import Decimal

from mountgate.kube.manifest.located import Fields
from mountgate.kube.manifest.shapes import (
    ANYTHING,
    FLAG,
    TEXT,
    Scalar,
    Shape,
    between,
    matching,
    one_of,
    texts,
)

_PART = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
SUBDOMAIN = rf"(?=.{{1,253}}\Z){_PART}(\.{_PART})*"
LABEL_WORD = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
LABEL_KEY = rf"((?=[^/]{{1,253}}/){_PART}(\.{_PART})*/)?{LABEL_WORD}"
_NO_STEP_BACK = r"(?!(.*/)?\.\.(/|\Z))"
_RENDERED = r"(?!.*\{\{)"
"""The API server would take a template, but its user cannot mean that."""
_QUANTITY = re.compile(r"([-+]?(?:\d{1,99}\.?\d*|\.\d*))([eE][-+]?\d{1,3}|[KMGTPE]i|[numkMGTPE])?")
_SCALES = {unit: Decimal(1000) ** (n - 3) for n, unit in enumerate([*"num", "", *"kMGTPE"])}
_SCALES |= {f"{unit}i": Decimal(1024) ** n for n, unit in enumerate("KMGTPE", 1)}


def amount(quantity: object) -> Decimal | None:
    """Return the number that a quantity such as 2Gi stands for."""
    if not (match := _QUANTITY.fullmatch(str(quantity).strip())):
        return None
    return Decimal(re.sub(r"\.\Z", ".0", match[1])) * (
        _SCALES.get(match[2] or "") or Decimal(f"1{match[2]}")
    )


LABEL = matching(rf"(?=.{{1,63}}\Z){_PART}", "up to 63 lower-case letters, digits and `-`")
OBJECT_NAME = matching(SUBDOMAIN, "lower-case letters, digits, `-` and `.`")
ID = between(0, 2**31 - 1)

_NAME = matching(f"{_RENDERED}.*", "a name")
_INTEGER = between(-(2**31), 2**31 - 1)
_MODE = between(0, 0o777, "at most 0777 (without a leading 0 it is decimal: write 0644, or 420)")
_SIZE = Scalar(
    "a quantity such as 64Mi",
    (str, int, float),
    lambda text: (size := amount(text)) is not None and size >= 0,
)
_SUB_PATH = matching(f"{_RENDERED}{_NO_STEP_BACK}(?!/).*", "a relative path without `..`")
_ITEM_PATH = matching(
    rf"{_RENDERED}{_NO_STEP_BACK}(?!/|\.\.).*", "a relative path without `..`, even as its start"
)
_ANY_PATH = matching(f"{_NO_STEP_BACK}.*", "a path without `..`")
STRINGS = Scalar(
    "a mapping of strings", (Fields,), lambda found: all(type(v) is str for v in found.values())
)
_REFERENCE = texts("name")
_SELECTOR: Shape = {
    "matchLabels": STRINGS,
    "matchExpressions": [texts("key! operator!", values=[TEXT])],
}
_ITEMS: Shape = [texts("key!", mode=_MODE) | {"path!": _ITEM_PATH}]
_FIELD_PATH = matching(
    r"metadata\.(name|namespace|uid|labels|annotations"
    rf"|labels\['{LABEL_KEY}'\]"
    rf"|annotations\['(?i:(?=[^/]{{1,253}}/){_PART}(\.{_PART})*/)?{LABEL_WORD}'\])",
    "the name, namespace, uid, labels or annotations of `metadata`",
)
_RESOURCE = matching(
    r"(limits|requests)\.(cpu|memory|ephemeral-storage|hugepages-.*)",
    "a limit or a request, such as limits.memory",
)
_FIELD_ITEMS: Shape = [
    {
        "path!": _ITEM_PATH,
        "mode": _MODE,
        "fieldRef": {"apiVersion": one_of("v1", ""), "fieldPath!": _FIELD_PATH},
        "resourceFieldRef": texts("containerName!", divisor=_SIZE) | {"resource!": _RESOURCE},
    }
]
_ACCESS_MODE = one_of("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod")
_CLASS = matching(f"({SUBDOMAIN})?", OBJECT_NAME.wanted)
_AMOUNTS = Scalar(
    "a mapping of quantities", (Fields,), lambda found: None not in map(amount, found.values())
)
_REQUESTS = Scalar(
    "a mapping whose `storage` is a quantity such as 1Gi",
    (Fields,),
    lambda found: _AMOUNTS.holds(found) and (amount(found.get("storage")) or 0) > 0,
)
_SIGNER = matching(rf"{_PART}(\.{_PART})+/{_PART}(\.{_PART})*", "like example.com/signer")
_BUNDLE = matching(rf"(.*:)?{SUBDOMAIN}", "the name of a trust bundle")
_KEY_TYPE = one_of("RSA3072", "RSA4096", "ECDSAP256", "ECDSAP384", "ECDSAP521", "ED25519")

CLAIM: Shape = {
    "accessModes!": [_ACCESS_MODE],
    "resources!": {"requests!": _REQUESTS, "limits": _AMOUNTS},
    "selector": _SELECTOR,
    "storageClassName": _CLASS,
    "volumeAttributesClassName": _CLASS,
    "volumeMode": one_of("Filesystem", "Block"),
    "volumeName": TEXT,
    "dataSource": texts("apiGroup kind name"),
    "dataSourceRef": texts("apiGroup kind! name! namespace"),
}

PROJECTIONS: dict[str, Shape] = {
    "configMap": {"name!": _NAME, "items": _ITEMS, "optional": FLAG},
    "secret": {"name!": _NAME, "items": _ITEMS, "optional": FLAG},
    "downwardAPI": {"items": _FIELD_ITEMS},
    "serviceAccountToken": {
        "path!": _ITEM_PATH,
        "audience": TEXT,
        "expirationSeconds": between(600, 2**32),
    },
    "clusterTrustBundle": {
        "path!": _ITEM_PATH,
        "name": _BUNDLE,
        "signerName": _SIGNER,
        "labelSelector": _SELECTOR,
        "optional": FLAG,
    },
    "podCertificate": {
        "signerName!": _SIGNER,
        "keyType!": _KEY_TYPE,
        "maxExpirationSeconds": between(3600, 91 * 24 * 3600),
        "credentialBundlePath": _ITEM_PATH,
        "keyPath": _ITEM_PATH,
        "certificateChainPath": _ITEM_PATH,
    },
}

ONE_OF = {
    "clusterTrustBundle": ("name", "signerName"),
    "fc": ("targetWWNs", "wwids"),
    "flocker": ("datasetName", "datasetUUID"),
}
"""Each of these sources must have exactly one of two fields."""

_HOST_TYPES = "DirectoryOrCreate Directory FileOrCreate File Socket CharDevice BlockDevice"
_DRIVER = matching(rf"(?i)(?=.{{1,63}}\Z){SUBDOMAIN}", "a domain name of up to 63 characters")
_PARTITION = _LUN = between(0, 255)


def _disk(names: str, **others: Shape) -> dict[str, Shape]:
    return texts(names, readOnly=FLAG, **others)


SOURCES: dict[str, Shape] = {
    "configMap": {"name!": _NAME, "items": _ITEMS, "optional": FLAG, "defaultMode": _MODE},
    "secret": {"secretName!": _NAME, "items": _ITEMS, "optional": FLAG, "defaultMode": _MODE},
    "downwardAPI": {"items": _FIELD_ITEMS, "defaultMode": _MODE},
    "projected": {"sources": [PROJECTIONS], "defaultMode": _MODE},
    "emptyDir": {"medium": TEXT, "sizeLimit": _SIZE},
    "hostPath": {"path!": _ANY_PATH, "type": one_of("", *_HOST_TYPES.split())},
    "persistentVolumeClaim": _disk("claimName!"),
    "ephemeral": {"volumeClaimTemplate!": {"metadata": ANYTHING, "spec!": CLAIM}},
    "csi": _disk("fsType", volumeAttributes=STRINGS, nodePublishSecretRef={"name!": OBJECT_NAME})
    | {"driver!": _DRIVER},
    "image": texts("reference", pullPolicy=one_of("", "Always", "IfNotPresent", "Never")),
    "nfs": _disk("server!") | {"path!": matching("/.*", "an absolute path")},
    "awsElasticBlockStore": _disk("volumeID! fsType", partition=_PARTITION),
    "azureDisk": _disk(
        "diskName! diskURI! fsType",
        cachingMode=one_of("None", "ReadOnly", "ReadWrite"),
        kind=one_of("Dedicated", "Managed", "Shared"),
    ),
    "azureFile": _disk("secretName! shareName!"),
    "cephfs": _disk("path user secretFile", secretRef=_REFERENCE) | {"monitors!": [TEXT]},
    "cinder": _disk("volumeID! fsType", secretRef=texts("name!")),
    "fc": _disk("fsType", targetWWNs=[TEXT], wwids=[TEXT], lun=_INTEGER),
    "flexVolume": _disk("driver! fsType", secretRef=_REFERENCE, options=STRINGS),
    "flocker": texts("datasetName datasetUUID"),
    "gcePersistentDisk": _disk("pdName! fsType", partition=_PARTITION),
    "gitRepo": texts("repository! revision", directory=_SUB_PATH),
    "glusterfs": _disk("endpoints! path!"),
    "iscsi": _disk(
        "targetPortal! iqn! iscsiInterface fsType",
        initiatorName=matching("(iqn|eui|naa).*", "an iSCSI name"),
        lun=_LUN,
        portals=[TEXT],
        chapAuthDiscovery=FLAG,
        chapAuthSession=FLAG,
        secretRef=_REFERENCE,
    ),
    "photonPersistentDisk": texts("pdID! fsType"),
    "portworxVolume": _disk("volumeID! fsType"),
    "quobyte": _disk("registry! volume! user group tenant"),
    "rbd": _disk("image! fsType pool user keyring", secretRef=_REFERENCE) | {"monitors!": [TEXT]},
    "scaleIO": _disk(
        "gateway! system! volumeName! protectionDomain storagePool storageMode fsType",
        secretRef=_REFERENCE,
        sslEnabled=FLAG,
    ),
    "storageos": _disk("volumeName! volumeNamespace fsType", secretRef=texts("name!")),
    "vsphereVolume": texts("volumePath! fsType storagePolicyName storagePolicyID"),
}

VOLUME: dict[str, Shape] = {"name!": LABEL} | SOURCES
DEVICE: dict[str, Shape] = {"name!": TEXT, "devicePath!": _ANY_PATH}
MOUNT: dict[str, Shape] = {
    "name!": TEXT,
    "mountPath!": matching(f"{_RENDERED}.*", "a path"),
    "subPath": _SUB_PATH,
    "subPathExpr": _SUB_PATH,
    "readOnly": FLAG,
    "recursiveReadOnly": one_of("Disabled", "IfPossible", "Enabled"),
    "mountPropagation": one_of("None", "HostToContainer", "Bidirectional"),
}
