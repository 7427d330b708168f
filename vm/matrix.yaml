# The kernels that `mountgate matrix` runs the suite on. docs/reference/matrix.md has the keys.
#
# `removal` is what rmdir does to a directory that another namespace has mounted on: it is `busy`
# on old kernels, and `detaches` the mount on new ones. The guest checks that, and `linux`.
# --bisect takes the rows in this order.
format: 1
rows:
  centos-7.3-qemu: # The old kernel of kubernetes/kubernetes#57421.
    runner: qemu
    linux: "3.10.0-514"
    removal: busy
    rpm_repository: https://vault.centos.org/7.3.1611/os/x86_64
    rpm_packages: [kernel]
  centos-7.8-busy-qemu: &later-centos-kernel
    runner: qemu
    linux: "3.10.0-1127"
    removal: busy
    sysctl: {fs.may_detach_mounts: 0}
    rpm_repository: https://vault.centos.org/7.8.2003/os/x86_64
    rpm_packages: [kernel]
  centos-7.8-detaches-qemu:
    <<: *later-centos-kernel
    removal: detaches
    sysctl: {fs.may_detach_mounts: 1}
  ubuntu-14.04-qemu:
    runner: qemu
    linux: "3.13"
    removal: busy
    ubuntu_suite: trusty
    ubuntu_kernel: linux-image-generic
  ubuntu-16.04-qemu:
    runner: qemu
    linux: "4.4"
    removal: detaches
    ubuntu_suite: xenial
    ubuntu_kernel: linux-image-generic
  centos-stream-9-qemu:
    runner: qemu
    linux: "5.14"
    removal: detaches
    kubelet: true
    rpm_repository: https://mirror.stream.centos.org/9-stream/BaseOS/x86_64/os
    rpm_packages: [kernel-core, kernel-modules-core, kernel-modules]

  debian-5.10:
    <<: &debian {runner: qemu, removal: detaches, kubelet: true}
    linux: "5.10"
    debian_suite: bullseye
    debian_kernel: linux-image-5.10.*-cloud-amd64
  debian-6.1:
    <<: *debian
    linux: "6.1"
    debian_suite: bookworm
    debian_kernel: linux-image-6.1.*-cloud-amd64
  debian-6.12:
    <<: *debian
    linux: "6.12"
    debian_suite: trixie
    debian_kernel: linux-image-6.12.*-cloud-amd64
  debian-6.16:
    <<: *debian
    linux: "6.16"
    debian_suite: trixie-backports
    debian_kernel: linux-image-6.16.*-cloud-amd64
  debian-6.17:
    <<: *debian
    linux: "6.17"
    debian_suite: trixie-backports
    debian_kernel: linux-image-6.17.*-cloud-amd64
  debian-6.18:
    <<: *debian
    linux: "6.18"
    debian_suite: trixie-backports
    debian_kernel: linux-image-6.18.*-cloud-amd64
  # Debian's index has the kernels of these three series, but no longer their modules.
  debian-6.19:
    <<: *debian
    linux: "6.19"
    debian_suite: trixie-backports
    debian_kernel: linux-image-6.19.14+deb13-cloud-amd64
    modules:
      - http://deb.debian.org/debian/pool/main/l/linux/linux-modules-6.19.14+deb13-cloud-amd64_6.19.14-1~bpo13+1_amd64.deb#sha256=cb0628ef28a9b1769e6e0fa2d65b8e234d968c70a1164ac0be35e86d34e39d1c
  debian-7.0:
    <<: *debian
    linux: "7.0"
    debian_suite: trixie-backports
    debian_kernel: linux-image-7.0.13+deb13-cloud-amd64
    modules:
      - http://deb.debian.org/debian/pool/main/l/linux/linux-modules-7.0.13+deb13-cloud-amd64_7.0.13-1~bpo13+1_amd64.deb#sha256=cfa17c8f281ed3a001eb82c05cf23e01250872cc9b44f073fff1aa13d645e4c4
  debian-7.1:
    <<: *debian
    linux: "7.1"
    debian_suite: trixie-backports
    debian_kernel: linux-image-7.1.13+deb13-cloud-amd64
    modules:
      - http://deb.debian.org/debian/pool/main/l/linux/linux-modules-7.1.13+deb13-cloud-amd64_7.1.13-1~bpo13+1_amd64.deb#sha256=d48c4e3b8422d7ee67cf7b0eeb614f41f91d95385757c7e7155120ce698ca10a
  debian-7.2:
    <<: *debian
    linux: "7.2"
    debian_suite: trixie-backports
    debian_kernel: linux-image-7.2.*-cloud-amd64
  debian-7.3:
    <<: *debian
    linux: "7.3"
    debian_suite: trixie-backports
    debian_kernel: linux-image-7.3.*-cloud-amd64

  local-box: # Built here from Debian's packages, by build-box.sh.
    runner: vagrant
    linux: "6.1"
    removal: detaches

  centos-7.3:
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
