# shellcheck shell=bash
# Installing pinned tools into a folder of their own, once for each version of the list.

# install_python SOURCE FOLDER: installs SOURCE/requirements.txt into FOLDER/venv.
install_python() {
    local list=$1/requirements.txt folder=$2
    cmp -s "$list" "$folder/venv/installed" && return
    python3 -m venv --clear "$folder/venv"
    "$folder/venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$list" >&2
    cp "$list" "$folder/venv/installed"
}

# install_node SOURCE FOLDER: installs SOURCE/package-lock.json into FOLDER/node_modules.
install_node() {
    local list=$1/package-lock.json folder=$2
    cmp -s "$list" "$folder/node_modules/.installed" && return
    mkdir -p "$folder"
    cp "$1/package.json" "$list" "$folder"
    npm ci --prefix "$folder" --ignore-scripts --no-audit --no-fund >&2
    cp "$list" "$folder/node_modules/.installed"
}
