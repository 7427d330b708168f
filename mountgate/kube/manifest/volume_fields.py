"""The values that the API server takes in a volume and in a mount, and the fields it needs."""

import re
from decimal import Decimal

from mountgate.kube.manifest import published
from mountgate.kube.manifest.located import Fields
from mountgate.kube.manifest.published import required
from mountgate.kube.manifest.shapes import Scalar, between, matching, one_of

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
_SELECTOR = {"matchExpressions": [required("key operator")]}
_FILE = {"path": _ITEM_PATH, "user": ID}
_ITEMS = [required("key path", mode=_MODE, **_FILE)]
_DEFAULTS = {"defaultMode": _MODE, "defaultUser": ID}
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
_FIELD_ITEMS = [
    required(
        "path",
        mode=_MODE,
        fieldRef=required("fieldPath", apiVersion=one_of("v1", ""), fieldPath=_FIELD_PATH),
        resourceFieldRef=required("containerName resource", divisor=_SIZE, resource=_RESOURCE),
        **_FILE,
    )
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

_CLAIM = {
    "accessModes!": [_ACCESS_MODE],
    "resources!": {"requests!": _REQUESTS, "limits": _AMOUNTS},
    "selector": _SELECTOR,
    "storageClassName": _CLASS,
    "volumeAttributesClassName": _CLASS,
    "volumeMode": one_of("Filesystem", "Block"),
    "dataSourceRef": required("kind name"),
}
_PROJECTIONS = {
    "configMap": {"name!": _NAME, "items": _ITEMS},
    "secret": {"name!": _NAME, "items": _ITEMS},
    "downwardAPI": {"items": _FIELD_ITEMS},
    "serviceAccountToken": required("path", expirationSeconds=between(600, 2**32), **_FILE),
    "clusterTrustBundle": required(
        "path", name=_BUNDLE, signerName=_SIGNER, labelSelector=_SELECTOR, **_FILE
    ),
    "podCertificate": {
        "signerName!": _SIGNER,
        "keyType!": _KEY_TYPE,
        "maxExpirationSeconds": between(3600, 91 * 24 * 3600),
        "credentialBundlePath": _ITEM_PATH,
        "keyPath": _ITEM_PATH,
        "certificateChainPath": _ITEM_PATH,
        "user": ID,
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
_SOURCES = {
    "configMap": {"name!": _NAME, "items": _ITEMS, **_DEFAULTS},
    "secret": {"secretName!": _NAME, "items": _ITEMS, **_DEFAULTS},
    "downwardAPI": {"items": _FIELD_ITEMS, **_DEFAULTS},
    "projected": {"sources": [_PROJECTIONS], **_DEFAULTS},
    "emptyDir": {"sizeLimit": _SIZE, "mode": between(0, 0o1777, "at most 01777")},
    "hostPath": {"path!": _ANY_PATH, "type": one_of("", *_HOST_TYPES.split())},
    "persistentVolumeClaim": required("claimName"),
    "ephemeral": {"volumeClaimTemplate!": {"spec!": _CLAIM}},
    "csi": {"driver!": _DRIVER, "nodePublishSecretRef": {"name!": OBJECT_NAME}},
    "image": {"pullPolicy": one_of("", "Always", "IfNotPresent", "Never")},
    "nfs": required("server path", path=matching("/.*", "an absolute path")),
    "awsElasticBlockStore": required("volumeID", partition=_PARTITION),
    "azureDisk": required(
        "diskName diskURI",
        cachingMode=one_of("None", "ReadOnly", "ReadWrite"),
        kind=one_of("Dedicated", "Managed", "Shared"),
    ),
    "azureFile": required("secretName shareName"),
    "cephfs": required("monitors"),
    "cinder": required("volumeID", secretRef=required("name")),
    "flexVolume": required("driver"),
    "gcePersistentDisk": required("pdName", partition=_PARTITION),
    "gitRepo": required("repository", directory=_SUB_PATH),
    "glusterfs": required("endpoints path"),
    "iscsi": required(
        "targetPortal iqn", initiatorName=matching("(iqn|eui|naa).*", "an iSCSI name"), lun=_LUN
    ),
    "photonPersistentDisk": required("pdID"),
    "portworxVolume": required("volumeID"),
    "quobyte": required("registry volume"),
    "rbd": required("image monitors"),
    "scaleIO": required("gateway system volumeName"),
    "storageos": required("volumeName", secretRef=required("name")),
    "vsphereVolume": required("volumePath"),
}

CLAIM = published.shape("PersistentVolumeClaimSpec", _CLAIM)
VOLUME = published.shape("Volume", {"name!": LABEL} | _SOURCES)
DEVICE = published.shape("VolumeDevice", required("name devicePath", devicePath=_ANY_PATH))
MOUNT = published.shape(
    "VolumeMount",
    required(
        "name mountPath",
        mountPath=matching(f"{_RENDERED}.*", "a path"),
        subPath=_SUB_PATH,
        subPathExpr=_SUB_PATH,
        recursiveReadOnly=one_of("Disabled", "IfPossible", "Enabled"),
        mountPropagation=one_of("None", "HostToContainer", "Bidirectional"),
        bindMountOptions=[one_of("noexec", "nodev", "nosuid")],
    ),
)
