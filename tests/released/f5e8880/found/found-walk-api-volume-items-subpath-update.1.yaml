apiVersion: v1
kind: ConfigMap
metadata:
  name: alpha
data:
  d: value-001-of-alpha
---
apiVersion: v1
kind: Pod
metadata:
  name: pod-1
spec:
  containers:
  - name: main
    volumeMounts:
    - name: v2
      mountPath: /data
      subPath: d/a
  volumes:
  - name: v2
    configMap:
      name: alpha
      items:
      - key: d
        path: d/a
