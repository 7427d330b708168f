# The image has a VOLUME below the claim, so the database is not on the claim.
apiVersion: v1
kind: Pod
metadata: {name: claim-above-data}
spec:
  containers:
    - name: db
      image: postgres:17
      volumeMounts:
        - {name: store, mountPath: /var/lib/postgresql}
  volumes:
    - {name: store, persistentVolumeClaim: {claimName: store}}
