# Sourced from the repository's root, with the name of a dependency group in pyproject.toml.
# Makes and enters .venv, and builds the NATS server that replicas are tested against.

for tool in cargo go python3; do
  command -v "$tool" > /dev/null || { echo "This needs $tool. The README lists the versions." >&2; exit 1; }
done

[ -x .venv/bin/pip ] || python3 -m venv .venv
source .venv/bin/activate
pip install --quiet --upgrade 'pip>=25.1'
pip install --quiet --no-compile --group "$1"

[ -x target/tools/nats-server ] || GOBIN="$PWD/target/tools" go install github.com/nats-io/nats-server/v2@v2.15.4

# Clients are tested behind nginx: the machine's own, or else the one that conda-forge builds.
if [ ! -x target/tools/nginx/sbin/nginx ]; then
  if own_nginx=$(PATH="$PATH:/usr/sbin" command -v nginx); then
    mkdir -p target/tools/nginx/sbin
    ln -sf "$own_nginx" target/tools/nginx/sbin/nginx
  elif command -v micromamba > /dev/null; then
    micromamba create --quiet --yes --prefix "$PWD/target/tools/nginx" --override-channels --channel conda-forge nginx
  else
    echo "This needs nginx, or micromamba to install it with." >&2
    exit 1
  fi
fi
