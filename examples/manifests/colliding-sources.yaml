# Two sources of a projected volume have one key, and the later hides the earlier.
apiVersion: v1
kind: ConfigMap
metadata: {name: config}
data: {app.conf: setting}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {app.conf: private}
---
apiVersion: v1
kind: Pod
metadata: {name: colliding-sources}
spec:
  containers:
    - name: app
      image: busybox
      command: [sleep, "86400"]
      volumeMounts:
        - {name: all, mountPath: /config}
  volumes:
    - name: all
      projected:
        sources:
          - configMap: {name: config}
          - secret: {name: login}
