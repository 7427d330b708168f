"""The csi profile: a CSI node plugin, called as the kubelet calls it.

messages                 the calls and their fields; controller_messages has those for users
calls, encoding, wire    a request as bytes, and gRPC
source, volume_file      the volumes that a user describes, and the file that does so
requests, objects        what the kubelet asks for them; their objects in a cluster
deployment, plugin       the plugin's own mount namespace; starting, calling and stopping it
supply, hints            what a plugin needs, such as api_server and sidecar; what it lacks
volume, target           a volume; one volume in one pod, and what must hold there after an OK
publication, retries     the kubelet's calls for a target, repeated as it repeats them
beliefs, kubelet_chores  what the kubelet makes of an answer; what it does by itself
learning, clean_publish  what a volume should hold, as an undisturbed publish shows it
steps                    calls that are interrupted at each step, or are overtaken there
harm, secrets, data      lost data, leaked secrets, and damage to other pods
raw                      a publication of a raw block volume
cloud/, disks/           the disks of --csi-disk; the table of what can go wrong with one
shares/                  the server of --csi-file-server; the table of mounts that die
node                     all of that as the `csi` fixture, on steps and the two node_with_ layers
"""
