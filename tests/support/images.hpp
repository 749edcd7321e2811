#pragma once

#include <string>

namespace hutch::test {

/// Shell functions that build root file systems and images from ordinary tools.
///
///     busybox_root DIR               a root with BusyBox and the accounts root and app
///     oci_image OUT CONFIG DIR...    an OCI layout in the folder OUT, a layer for each DIR
///     docker_image OUT CONFIG DIR... the same as Docker before version 25 saves it
inline const std::string image_tools = R"sh(
busybox_root() {
  mkdir -p "$1/bin" "$1/etc"
  cp "$(command -v busybox)" "$1/bin/busybox"
  "$1/bin/busybox" --install "$(realpath "$1/bin")"
  printf 'root:x:0:0::/root:/bin/sh\napp:x:1234:99::/home/app:/bin/sh\n' > "$1/etc/passwd"
  printf 'root:x:0:\nstaff:x:99:\n' > "$1/etc/group"
}
sum() { sha256sum < "$1" | cut -c1-64; }
layer_tar() { tar --owner=:0 --group=:0 --sort=name --mtime=@1000000000 -C "$1" -cf layer.tar .; }
image_config() { echo "{\"os\":\"linux\",\"config\":$1,\"rootfs\":{\"diff_ids\":[${2#,}]}}"; }
blob() {
  digest=$(sum "$2"); mv "$2" "$1/blobs/sha256/$digest"; echo "{\"digest\":\"sha256:$digest\"}"
}
oci_image() {
  out=$1 config=$2 ids= layers=; shift 2; mkdir -p "$out/blobs/sha256"
  for layer; do
    layer_tar "$layer"; ids="$ids,\"sha256:$(sum layer.tar)\""; gzip -n1 layer.tar
    layers="$layers,$(blob "$out" layer.tar.gz)"
  done
  image_config "$config" "$ids" > document
  echo "{\"config\":$(blob "$out" document),\"layers\":[${layers#,}]}" > manifest
  foreign='{"digest":"sha256:0","platform":{"os":"unknown","architecture":"unknown"}}'
  echo "{\"manifests\":[$foreign,$(blob "$out" manifest)]}" > document
  echo "{\"manifests\":[$(blob "$out" document)]}" > "$out/index.json"
  echo '{"imageLayoutVersion":"1.0.0"}' > "$out/oci-layout"
}
docker_image() {
  out=$1 config=$2 ids= layers=; shift 2
  for layer; do
    layer_tar "$layer"; id=$(sum layer.tar); ids="$ids,\"sha256:$id\""; mkdir -p "$out/$id"
    mv layer.tar "$out/$id.tar"; ln -sf "../$id.tar" "$out/$id/layer.tar"
    layers="$layers,\"$id/layer.tar\""
  done
  image_config "$config" "$ids" > document; id=$(sum document); mv document "$out/$id.json"
  echo "[{\"Config\":\"$id.json\",\"Layers\":[${layers#,}]}]" > "$out/manifest.json"
}
)sh";

}  // namespace hutch::test
