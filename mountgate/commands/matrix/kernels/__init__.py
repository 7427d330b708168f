"""From what a row says to a kernel that is ready to boot.

apt, yum   the packages of a distribution's kernel
packages   what is in a .deb, an .rpm or a bzImage
modules    which modules a guest needs, and in which order
kernel     the result, which is cached
"""
