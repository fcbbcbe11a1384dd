# One run of `textloc annotate` through the Dask operator, which starts the cluster and removes it afterwards.
# Set the image, the two S3 paths and the number of workers. docs/guides/clusters.md has the commands.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: textloc
spec:
  job:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      volumes: &volumes
        - name: tmp
          emptyDir: {}
      initContainers:
        # The operator starts this pod together with the scheduler's.
        - name: wait-for-scheduler
          <<: &container
            image: registry.example.org/textloc:0.3.0
            securityContext:
              runAsNonRoot: true
              readOnlyRootFilesystem: true
              allowPrivilegeEscalation: false
            volumeMounts:
              - name: tmp
                mountPath: /tmp
          args: [python, -c, "from distributed import Client; Client('tcp://textloc-scheduler:8786', timeout=900)"]
      containers:
        - name: job
          <<: *container
          args:
            - textloc
            - annotate
            - s3://my-bucket/photos
            - --out=s3://my-bucket/words
            - --scheduler=tcp://textloc-scheduler:8786
          envFrom: &credentials
            - secretRef:
                name: textloc-s3
          resources:
            requests: {cpu: 500m, memory: 1Gi}
  cluster:
    spec:
      worker:
        replicas: 8
        spec:
          automountServiceAccountToken: false
          volumes: *volumes
          containers:
            - name: worker
              <<: *container
              # One thread, and so one process, for each core that is requested.
              args: [dask, worker, --name=$(DASK_WORKER_NAME), --nthreads=4, --no-dashboard]
              envFrom: *credentials
              resources:
                requests: {cpu: "4", memory: 4Gi}
                limits: {memory: 5Gi}
      scheduler:
        spec:
          automountServiceAccountToken: false
          volumes: *volumes
          containers:
            - name: scheduler
              <<: *container
              args: [dask, scheduler]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
                - {name: http-dashboard, containerPort: 8787, protocol: TCP}
              readinessProbe:
                httpGet: {port: http-dashboard, path: /health}
              resources:
                requests: {cpu: "1", memory: 1Gi}
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: textloc
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
            - {name: http-dashboard, protocol: TCP, port: 8787, targetPort: http-dashboard}
---
# Whoever reaches a Dask port can run code there. Only this job's pods and the operator may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: textloc
spec:
  podSelector: &members
    matchLabels:
      dask.org/cluster-name: textloc
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: *members
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: dask-operator
