# The claim is on the data directory. The subPath keeps lost+found out of it.
apiVersion: v1
kind: Pod
metadata: {name: claim-above-data}
spec:
  containers:
    - name: db
      image: postgres:17
      volumeMounts:
        - {name: store, mountPath: /var/lib/postgresql/data, subPath: data}
  volumes:
    - {name: store, persistentVolumeClaim: {claimName: store}}
