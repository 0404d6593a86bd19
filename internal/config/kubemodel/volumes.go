package kubemodel

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/moby/api/types/mount"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandcheck/sandcheck/controls"
)

// SecretMount is the Type of a controls.Mount that shows a Secret, alone or projected.
const SecretMount = "secret"

// indexNodePaths finds the claims that are bound to a path of a node, from either side.
func (w *World) indexNodePaths() map[identity]string {
	paths, ofVolume := map[identity]string{}, map[string]string{}
	for _, object := range w.byKind["PersistentVolume"] {
		spec := object.Value.(*corev1.PersistentVolume).Spec
		if spec.HostPath != nil {
			ofVolume[object.Name()] = spec.HostPath.Path
		} else if spec.Local != nil {
			ofVolume[object.Name()] = spec.Local.Path
		}
		if ref := spec.ClaimRef; ref != nil {
			paths[identity{namespace: cmp.Or(ref.Namespace, metav1.NamespaceDefault), name: ref.Name}] = ofVolume[object.Name()]
		}
	}
	for _, object := range w.byKind["PersistentVolumeClaim"] {
		if path := ofVolume[object.Value.(*corev1.PersistentVolumeClaim).Spec.VolumeName]; path != "" {
			paths[identity{namespace: object.Namespace(), name: object.Name()}] = path
		}
	}
	return paths
}

// mounts hands the node's paths to the definition, which knows what they open, and returns the others.
func (d *describer) mounts() (others []controls.Mount) {
	for i, written := range d.own.VolumeMounts {
		origin := d.at("volumeMounts/" + strconv.Itoa(i))
		index, defined := d.volumes[written.Name]
		if !defined {
			d.noteUnknown(origin, "it mounts the volume "+written.Name+", which its pod does not define", controls.MountsSection)
			continue
		}
		shown := d.mountOf(d.pod.Spec.Volumes[index], origin)
		shown.Path, shown.ReadOnly, shown.Line = path.Join("/", written.MountPath), shown.ReadOnly || written.ReadOnly, origin.Line
		if shown.Source == "" {
			others = append(others, shown)
			continue
		}
		// With subPathExpr, any part of the volume may be the one.
		host := &d.definition.Host
		d.definition.Place("Mounts/"+strconv.Itoa(len(host.Mounts)), d.pod.place.at("spec/volumes/"+strconv.Itoa(index)+"/hostPath/path"))
		host.Mounts = append(host.Mounts, mount.Mount{Type: mount.TypeBind, Source: path.Join("/", shown.Source, written.SubPath), Target: shown.Path, ReadOnly: shown.ReadOnly})
	}
	return others
}

func (d *describer) mountOf(volume corev1.Volume, origin controls.Origin) controls.Mount {
	switch source := volume.VolumeSource; {
	case source.HostPath != nil:
		return controls.Mount{Source: path.Join("/", source.HostPath.Path)}
	case source.EmptyDir != nil && source.EmptyDir.Medium == corev1.StorageMediumMemory:
		return controls.Mount{Type: "tmpfs"}
	case source.EmptyDir != nil, source == corev1.VolumeSource{}:
		return controls.Mount{Type: "emptyDir"}
	case source.Secret != nil, source.CSI != nil && source.CSI.Driver == "secrets-store.csi.k8s.io",
		source.Projected != nil && slices.ContainsFunc(source.Projected.Sources, func(p corev1.VolumeProjection) bool { return p.Secret != nil || p.PodCertificate != nil }):
		return controls.Mount{Type: SecretMount, ReadOnly: true}
	case source.Projected != nil:
		return controls.Mount{Type: "projected", ReadOnly: true}
	case source.ConfigMap != nil:
		return controls.Mount{Type: "configMap", ReadOnly: true}
	case source.DownwardAPI != nil:
		return controls.Mount{Type: "downwardAPI", ReadOnly: true}
	case source.Image != nil:
		return controls.Mount{Type: "image", ReadOnly: true}
	case source.Ephemeral != nil, slices.Contains(d.pod.OwnClaims, volume.Name):
		return controls.Mount{Type: "volume"}
	case source.PersistentVolumeClaim != nil:
		claim := source.PersistentVolumeClaim
		shown := controls.Mount{Type: "volume", Volume: claim.ClaimName, ReadOnly: claim.ReadOnly}
		if shown.Source = d.index.nodePaths[identity{namespace: d.pod.Namespace, name: claim.ClaimName}]; shown.Source == "" {
			d.assume("the claim " + claim.ClaimName + " is bound to storage of its own, and to no path of the node")
		}
		return shown
	case source.NFS != nil:
		return controls.Mount{Type: "nfs", Volume: source.NFS.Server + ":" + source.NFS.Path, ReadOnly: source.NFS.ReadOnly}
	}
	d.noteUnknown(origin, "what the volume "+volume.Name+" shows is up to its driver", controls.MountsSection)
	return controls.Mount{Type: "volume", Volume: volume.Name, Opaque: true, ReadOnly: volume.CSI != nil && isTrue(volume.CSI.ReadOnly)}
}

// addMounts keeps the list in order. A volume takes the place of what the runtime would put at its path.
func addMounts(mounts *controls.Mounts, more []controls.Mount) {
	mounts.List = append(more, mounts.List...)
	slices.SortStableFunc(mounts.List, func(a, b controls.Mount) int { return strings.Compare(a.Path, b.Path) })
	mounts.List = slices.CompactFunc(mounts.List, func(a, b controls.Mount) bool { return a.Path == b.Path && a.Path != "/" && b.Source == "/dev/shm" })
}
