apiVersion: v1
kind: PersistentVolume
metadata: {name: files}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  volumeMode: Filesystem
  csi: {driver: dobs.csi.digitalocean.com, volumeHandle: 5f0c2b1e-7a44-4c1d-9e20-0a58ac140001, fsType: ext4}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: raw}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  volumeMode: Block
  csi: {driver: dobs.csi.digitalocean.com, volumeHandle: 7d1e3c2f-7a44-4c1d-9e20-0a58ac145001}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
status: {attachmentMetadata: {dobs.csi.digitalocean.com/volume-name: "pvc-{handle}"}}
