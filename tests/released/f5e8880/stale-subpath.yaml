# A subPath file gets no updates.
apiVersion: v1
kind: ConfigMap
metadata: {name: config}
data: {app.conf: setting}
---
apiVersion: v1
kind: Pod
metadata: {name: stale-subpath}
spec:
  containers:
    - name: app
      image: busybox
      command: [sleep, "86400"]
      volumeMounts:
        - {name: config, mountPath: /app/app.conf, subPath: app.conf}
  volumes:
    - {name: config, configMap: {name: config}}
