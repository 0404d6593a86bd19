package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
)

// readClaims returns a pod's claims with the volumes behind them, which may be paths of the node, and the
// names of the claims for which that could not be found out.
func readClaims(ctx context.Context, client *cluster.Client, pod *corev1.Pod) (known []metav1.Object, unseen []string) {
	claims := cluster.Kind[corev1.PersistentVolumeClaim]{Version: "v1", Resource: "persistentvolumeclaims", Kind: "PersistentVolumeClaim"}
	volumes := cluster.Kind[corev1.PersistentVolume]{Version: "v1", Resource: "persistentvolumes", Kind: "PersistentVolume"}
	for _, own := range pod.Spec.Volumes {
		if own.PersistentVolumeClaim == nil {
			continue
		}
		name := own.PersistentVolumeClaim.ClaimName
		claim, err := claims.Get(ctx, client, pod.Namespace, name)
		if cluster.IsNotFound(err) || err == nil && claim.Spec.VolumeName == "" {
			continue
		}
		var volume *corev1.PersistentVolume
		if err == nil {
			volume, err = volumes.Get(ctx, client, "", claim.Spec.VolumeName)
		}
		switch {
		case err != nil && !slices.Contains(unseen, name):
			unseen = append(unseen, name)
		// A folder that a provisioner made for the claim holds nothing of the node's.
		case err == nil && volume.Annotations["pv.kubernetes.io/provisioned-by"] == "":
			known = append(known, claim, volume)
		}
	}
	return known, unseen
}
