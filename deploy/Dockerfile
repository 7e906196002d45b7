# From the repository's root: docker build --file deploy/Dockerfile --tag agent-fix .

# On Alpine, Rust links statically, so the same binary can be the runner inside any repository's image.
FROM rust:1.95-alpine AS build
RUN apk add --no-cache build-base linux-headers
WORKDIR /source
COPY . .
RUN cargo build --locked --release

# The release takes its Linux binaries from here.
FROM scratch AS binary
COPY --from=build /source/target/release/agent-fix /agent-fix

FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/agent-fix --shell /usr/sbin/nologin agent-fix \
    && install --directory --owner agent-fix --group agent-fix --mode 700 /var/lib/agent-fix
COPY --from=binary /agent-fix /usr/local/bin/agent-fix
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# An agent-fix.toml here is read.
WORKDIR /etc/agent-fix
ENV AGENT_FIX_DATA=/var/lib/agent-fix AGENT_FIX_LISTEN=0.0.0.0:3000 AGENT_FIX_SANDBOX=docker
EXPOSE 3000
# An interrupted git leaves its helpers to process 1, which has to reap them.
ENTRYPOINT ["tini", "--", "agent-fix"]
CMD ["serve"]
