# A nested mount has the name of a key, and hides it.
apiVersion: v1
kind: ConfigMap
metadata: {name: config}
data: {app.conf: setting, login: anonymous}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: hunter2}
---
apiVersion: v1
kind: Pod
metadata: {name: hidden-key}
spec:
  containers:
    - name: app
      image: busybox
      command: [sleep, "86400"]
      volumeMounts:
        - {name: config, mountPath: /config}
        - {name: login, mountPath: /config/login}
  volumes:
    - {name: config, configMap: {name: config}}
    - {name: login, secret: {secretName: login}}
