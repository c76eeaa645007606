# Two images, `--target service` and `--target triton`. They are built with no network, from the wheels and the model
# that `make images` collects in build/context.

# Any Linux with glibc 2.35 or later, a shell, and that Python with venv. Triton also needs a shared libpython.
ARG BASE=python:3.14-slim-bookworm
ARG TRITON_BASE=python:3.12-slim-bookworm


FROM $BASE AS libraries
COPY build/context/wheels/libraries /wheels
RUN python3 -m venv /opt/atcsense && /opt/atcsense/bin/pip install --quiet --no-cache-dir --no-index --no-deps /wheels/*.whl


FROM libraries AS package
COPY build/context/wheels/atcsense /package
RUN /opt/atcsense/bin/pip install --quiet --no-cache-dir --no-index --no-deps --root /staged /package/*.whl


FROM $BASE AS service
COPY --from=libraries /opt/atcsense /opt/atcsense
COPY build/context/model /opt/atcsense/model
COPY --from=package /staged /
COPY deploy/entrypoint.sh /opt/atcsense/bin/entrypoint
# numba keys its cache by CPU. Code for a generic CPU is compiled once, here, and then loads on every node.
ENV PATH=/opt/atcsense/bin:$PATH HOME=/tmp ATCSENSE_MODEL=/opt/atcsense/model \
    NUMBA_CACHE_DIR=/tmp/numba NUMBA_CPU_NAME=generic OPENBLAS_NUM_THREADS=1
RUN NUMBA_CACHE_DIR=/opt/atcsense/numba atcsense models build \
    && chmod -R a+rX /opt/atcsense/numba && chmod 755 /opt/atcsense/bin/entrypoint && find /tmp -mindepth 1 -delete
USER 10001:10001
EXPOSE 50051
ENTRYPOINT ["entrypoint"]
CMD ["serve", "--listen", "0.0.0.0:50051"]


FROM service AS repository
RUN atcsense models triton /tmp/models --instances 1


# NVIDIA's wheel contains tritonserver with its Python backend, which needs NumPy 1, and so Python 3.12 at most.
# It is laid out as in NVIDIA's image.
FROM $TRITON_BASE AS triton-libraries
COPY build/context/wheels/triton /wheels
RUN python3 -m venv /opt/python && /opt/python/bin/pip install --quiet --no-cache-dir --no-index --no-deps /wheels/*.whl \
    && cd /opt/python/lib/python3.12/site-packages/pytriton/tritonserver \
    && cp python_backend_stubs/3.12/triton_python_backend_stub backends/python/ \
    && ln -s "$PWD" /opt/tritonserver


FROM $TRITON_BASE AS triton
COPY --from=triton-libraries /opt /opt
COPY --from=repository /tmp/models /models
ENV PATH=/opt/python/bin:/opt/tritonserver/bin:$PATH HOME=/tmp OPENBLAS_NUM_THREADS=1 ORT_DISABLE_TELEMETRY=1
USER 10001:10001
ENTRYPOINT ["tritonserver", "--model-repository=/models"]
# Triton has no authentication by default, so it listens on loopback unless these arguments are overridden.
CMD ["--grpc-address=127.0.0.1", "--http-address=127.0.0.1", "--allow-gpu-metrics=false"]
