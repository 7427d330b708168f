"""Run the suite on other kernels, under QEMU and Vagrant."""
