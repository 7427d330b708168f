"""The harness of the csi profile.

node          a node with a plugin in it: the `csi` fixture
publication   one volume in one pod: the kubelet's calls, and what must hold after an OK
example       what a volume should hold, as learned from a clean publish
pods          containers on a publication, under our own calls or under the real kubelet
steps         calls that are interrupted at each step, or are overtaken there
harm          lost data, secrets that stray, and neighbours
"""
