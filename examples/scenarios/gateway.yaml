apiVersion: v1
kind: Secret
metadata: {name: certificates}
stringData: {0.crt: certificate 0}
---
apiVersion: v1
kind: Pod
metadata: {name: gateway}
spec:
  containers:
    - name: gateway
      volumeMounts: [{name: tls, mountPath: /etc/gateway/tls}]
  volumes:
    - name: tls
      secret: {secretName: certificates}
