# A subPath file inside a configMap volume: the container cannot start.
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
        - {name: config, mountPath: /config}
        - {name: login, mountPath: /config/password, subPath: password}
  volumes:
    - {name: config, configMap: {name: config}}
    - {name: login, secret: {secretName: login}}
