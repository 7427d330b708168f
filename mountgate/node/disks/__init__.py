"""Block devices in a node. All of this runs inside it, and needs root.

loops        loop devices that go with the node, however that ends
listing      the files in /dev, /sys and /proc through which programs find a disk
images       the bytes of a disk, in a sparse file in memory
server       serves an image to a loop device, and can fail its reads
attachment   an image as a disk that can be attached, resized and torn away
filesystems  make a filesystem on an image, and read it back
"""
