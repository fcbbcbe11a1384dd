# From the repository's root: docker build -f cluster/kubernetes/Dockerfile -t textloc .
FROM python:3.14-slim

COPY pyproject.toml README.md LICENSE /source/
COPY textloc /source/textloc
RUN pip install --no-cache-dir "/source[s3]" && rm -r /source

# Kernels are compiled for one processor level, so that they serve on every node. This one needs AVX2. For Arm or
# older machines, build with --build-arg CPU=generic.
ARG CPU=x86-64-v3
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES="" NUMBA_CACHE_DIR=/tmp/kernels
COPY cluster/compile_kernels.py /opt/
RUN NUMBA_CACHE_DIR=/opt/kernels python /opt/compile_kernels.py

# Numba reads no cache that it cannot write to, so each container takes a copy. Nothing else but /tmp is written.
USER 65532:65532
ENTRYPOINT ["sh", "-c", "cp -r /opt/kernels /tmp/ && exec \"$@\"", "--"]
CMD ["textloc", "--help"]
