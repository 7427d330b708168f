# Objects that the API server takes. test_api_server.py spoils them, one field at a time.
volumes:
  - configMap: {name: a, optional: true, defaultMode: 0644, items: [{key: a, path: a/b, mode: 0400}, {key: b, path: a}]}
  - secret: {secretName: a, optional: true, defaultMode: 0644, items: [{key: a, path: a, mode: 0400}]}
  - downwardAPI:
      defaultMode: 0644
      items:
        - {path: a, mode: 0400, fieldRef: {apiVersion: v1, fieldPath: metadata.name}}
        - {path: b, resourceFieldRef: {containerName: app, resource: limits.cpu, divisor: 1m}}
        - {path: c, resourceFieldRef: {containerName: app, resource: requests.memory, divisor: 1Mi}}
  - projected:
      defaultMode: 0644
      sources:
        - configMap: {name: a, optional: true, items: [{key: a, path: a, mode: 0400}]}
        - secret: {name: a, items: [{key: a, path: b}]}
        - downwardAPI: {items: [{path: c, fieldRef: {fieldPath: metadata.labels}}]}
        - serviceAccountToken: {path: d, audience: vault, expirationSeconds: 3600}
  - projected:
      sources:
        - secret: {name: a, items: [{key: a, path: a}]}
        - clusterTrustBundle: {name: a, optional: true, path: b}
        - podCertificate: {signerName: example.com/a, keyType: ED25519, credentialBundlePath: c, maxExpirationSeconds: 7200}
  - emptyDir: {medium: Memory, sizeLimit: 1Mi}
  - hostPath: {path: /a, type: Directory}
  - persistentVolumeClaim: {claimName: a, readOnly: true}
  - csi: {driver: example.com, readOnly: true, fsType: ext4, volumeAttributes: {a: b}, nodePublishSecretRef: {name: a}}
  - image: {reference: a, pullPolicy: Never}
  - nfs: {server: a, path: /a, readOnly: true}
  - ephemeral:
      volumeClaimTemplate:
        metadata: {labels: {}, name: ""}
        spec: &claim
          accessModes: [ReadWriteOnce, ReadOnlyMany]
          resources: {requests: {storage: 1Gi}}
          storageClassName: a
          volumeMode: Filesystem

# Of these, only the names and the types of the fields are checked, and which are required.
in-tree volumes:
  - awsElasticBlockStore: {volumeID: a, fsType: a, partition: 1, readOnly: true}
  - azureDisk: {diskName: a, diskURI: "https://a", cachingMode: None, fsType: a, kind: Shared, readOnly: true}
  - azureFile: {secretName: a, shareName: a, readOnly: true}
  - cephfs: {monitors: [a], path: a, user: a, secretFile: a, secretRef: {name: a}, readOnly: true}
  - cinder: {volumeID: a, fsType: a, secretRef: {name: a}, readOnly: true}
  - fc: {targetWWNs: [a], lun: 1, fsType: a, readOnly: true}
  - flexVolume: {driver: a, fsType: a, secretRef: {name: a}, options: {a: b}, readOnly: true}
  - flocker: {datasetName: a}
  - gcePersistentDisk: {pdName: a, fsType: a, partition: 1, readOnly: true}
  - gitRepo: {repository: a, revision: a, directory: a}
  - glusterfs: {endpoints: a, path: a, readOnly: true}
  - iscsi: {targetPortal: a, iqn: "iqn.2001-04.com.example:a", lun: 1, iscsiInterface: a, fsType: a, portals: [a], chapAuthDiscovery: false, chapAuthSession: false, secretRef: {name: a}, initiatorName: "iqn.2001-04.com.example:b", readOnly: true}
  - photonPersistentDisk: {pdID: a, fsType: a}
  - portworxVolume: {volumeID: a, fsType: a, readOnly: true}
  - quobyte: {registry: "a:1", volume: a, user: a, group: a, tenant: a, readOnly: true}
  - rbd: {monitors: [a], image: a, fsType: a, pool: a, user: a, keyring: a, secretRef: {name: a}, readOnly: true}
  - scaleIO: {gateway: a, system: a, volumeName: a, protectionDomain: a, storagePool: a, storageMode: a, fsType: a, secretRef: {name: a}, sslEnabled: true, readOnly: true}
  - storageos: {volumeName: a, volumeNamespace: a, fsType: a, secretRef: {name: a}, readOnly: true}
  - vsphereVolume: {volumePath: a, fsType: a, storagePolicyName: a, storagePolicyID: a}

containers:
  - volumeMounts:
      - {name: a, mountPath: /a, subPath: a, readOnly: true, recursiveReadOnly: Enabled, mountPropagation: None}
      - {name: a, mountPath: /b, subPathExpr: $(A), mountPropagation: HostToContainer}
    volumeDevices: [{name: b, devicePath: /dev/b}]
  - volumeMounts: [{name: a, mountPath: /a, mountPropagation: Bidirectional}]
    securityContext: {privileged: true, runAsUser: 1, runAsGroup: 1}

pods:
  - securityContext: {fsGroup: 1, fsGroupChangePolicy: Always, runAsUser: 1, supplementalGroups: [1]}

claims:
  - volumeClaimTemplates: [{metadata: {name: a}, spec: *claim}]

objects:
  - {kind: ConfigMap, metadata: {name: a}, immutable: true, data: {a: b}, binaryData: {b: YQ==}}
  - {kind: Secret, metadata: {name: a}, type: Opaque, data: {a: YQ==}, stringData: {b: a}}
  - {kind: Secret, metadata: {name: a}, type: kubernetes.io/tls, stringData: {tls.crt: a, tls.key: a}}
  - {kind: Secret, metadata: {name: a}, type: kubernetes.io/basic-auth, stringData: {username: a}}
  - {kind: Secret, metadata: {name: a}, type: kubernetes.io/ssh-auth, stringData: {ssh-privatekey: a}}
  - {kind: Secret, metadata: {name: a}, type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: "{}"}}
  - {kind: Secret, metadata: {name: a, annotations: {kubernetes.io/service-account.name: a}}, type: kubernetes.io/service-account-token}
