# Both are spelt with /run.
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
metadata: {name: var-run}
spec:
  containers:
    - name: app
      image: busybox
      command: [sleep, "86400"]
      volumeMounts:
        - {name: login, mountPath: /run/app/login}
        - {name: config, mountPath: /run/app}
  volumes:
    - {name: config, configMap: {name: config}}
    - {name: login, secret: {secretName: login}}
