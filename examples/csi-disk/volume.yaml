apiVersion: v1
kind: PersistentVolume
metadata: {name: example}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  csi: {driver: disks.mountgate.test, volumeHandle: vol-001, fsType: ext4}
