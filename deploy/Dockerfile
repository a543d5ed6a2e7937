# cargo xtask dist && docker build -f deploy/Dockerfile -t npu-trace target/dist
FROM scratch
COPY npu-trace /usr/bin/npu-trace
EXPOSE 9464
ENTRYPOINT ["/usr/bin/npu-trace"]
CMD ["daemon", "--listen", "0.0.0.0:9464"]
