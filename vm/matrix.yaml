# The kernels that `mountgate matrix` runs the suite on. docs/reference/matrix.md has the keys.
#
# `removal` is what rmdir does to a directory that another namespace has mounted on: it is `busy`
# on old kernels, and `detaches` the mount on new ones. The guest checks that, and `linux`.
format: 1
rows:
  debian-6.1:
    runner: qemu
    linux: "6.1"
    debian_suite: bookworm
    debian_kernel: linux-image-cloud-amd64
    removal: detaches
    kubelet: true
  debian-6.12:
    runner: qemu
    linux: "6.12"
    debian_suite: bookworm
    debian_kernel: linux-image-6.12-cloud-amd64
    removal: detaches
    kubelet: true

  local-box: # Built here from Debian's packages, by build-box.sh.
    runner: vagrant
    linux: "6.1"
    removal: detaches

  centos-7.3: # The old kernel of kubernetes/kubernetes#57421.
    runner: vagrant
    linux: "3.10.0-514"
    removal: busy
    box_url:
      libvirt: https://cloud.centos.org/centos/7/vagrant/x86_64/images/CentOS-7-x86_64-Vagrant-1611_01.LibVirt.box
      virtualbox: https://cloud.centos.org/centos/7/vagrant/x86_64/images/CentOS-7-x86_64-Vagrant-1611_01.VirtualBox.box
  centos-7.8-busy:
    runner: vagrant
    linux: "3.10"
    removal: busy
    sysctl: {fs.may_detach_mounts: 0}
    box_url: &later-centos
      libvirt: https://cloud.centos.org/centos/7/vagrant/x86_64/images/CentOS-7-x86_64-Vagrant-2004_01.LibVirt.box
      virtualbox: https://cloud.centos.org/centos/7/vagrant/x86_64/images/CentOS-7-x86_64-Vagrant-2004_01.VirtualBox.box
  centos-7.8-detaches:
    runner: vagrant
    linux: "3.10"
    removal: detaches
    sysctl: {fs.may_detach_mounts: 1}
    box_url: *later-centos
  ubuntu-14.04:
    runner: vagrant
    linux: "3.13"
    removal: busy
    box_url:
      virtualbox: https://cloud-images.ubuntu.com/vagrant/trusty/current/trusty-server-cloudimg-amd64-vagrant-disk1.box
  ubuntu-16.04:
    runner: vagrant
    linux: "4.4"
    removal: detaches
    box_url:
      virtualbox: https://cloud-images.ubuntu.com/xenial/current/xenial-server-cloudimg-amd64-vagrant.box
  centos-stream-9:
    runner: vagrant
    linux: "5.14"
    removal: detaches
    kubelet: true
    box_url:
      libvirt: https://cloud.centos.org/centos/9-stream/x86_64/images/CentOS-Stream-Vagrant-9-latest.x86_64.vagrant-libvirt.box
      virtualbox: https://cloud.centos.org/centos/9-stream/x86_64/images/CentOS-Stream-Vagrant-9-latest.x86_64.vagrant-virtualbox.box
