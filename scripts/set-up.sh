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
