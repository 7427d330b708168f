"""The harness of the csi profile.

node          a node with a plugin in it: the `csi` fixture
volume        a volume, created and attached
target        one volume in one pod, and what must hold there after an OK
publication   the kubelet's calls for a target, which `retries` repeats
example       what a volume should hold, as learned from a clean publish
pods          containers on a target, under our calls or, with `objects`, the real kubelet's
steps         calls that are interrupted at each step, or are overtaken there
harm          lost data, secrets that stray, and neighbours
"""
