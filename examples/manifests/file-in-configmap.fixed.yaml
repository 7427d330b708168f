# One projected volume has both.
apiVersion: v1
kind: ConfigMap
metadata: {name: config}
data: {app.conf: setting}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: hunter2}
---
apiVersion: v1
kind: Pod
metadata: {name: file-in-configmap}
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
          - secret: {name: login, items: [{key: password, path: password}]}
