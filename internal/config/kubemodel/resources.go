package kubemodel

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	api "github.com/moby/moby/api/types/container"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sandcheck/sandcheck/controls"
)

// limit returns the tighter of the container's limit and the pod's, and zero for none. Requests bound nothing.
func (d *describer) limit(name corev1.ResourceName) resource.Quantity {
	own, set := d.own.Resources.Limits[name]
	for _, limitRange := range d.index.limitRanges[d.pod.Namespace] {
		for _, item := range limitRange.Spec.Limits {
			if set || d.pod.admitted || d.own.Role == Ephemeral || item.Type != corev1.LimitTypeContainer {
				continue
			}
			// With no default, the maximum is the default.
			if own, set = item.Default[name]; !set {
				own, set = item.Max[name]
			}
		}
	}
	whole := cmp.Or(d.pod.Spec.Resources, &corev1.ResourceRequirements{}).Limits[name]
	if own.Sign() <= 0 || whole.Sign() > 0 && whole.Value() < own.Value() {
		return whole
	}
	return own
}

func (d *describer) limits() {
	const nanosPerMilli = 1_000_000
	memory, cpu, host := d.limit(corev1.ResourceMemory), d.limit(corev1.ResourceCPU), &d.definition.Host
	host.Memory, host.NanoCPUs = memory.Value(), cpu.MilliValue()*nanosPerMilli
	d.definition.Place("Memory", d.pod.place.at(d.own.path+"resources/limits", "spec/resources/limits"))
}

func (d *describer) devices() {
	host := &d.definition.Host
	for _, name := range slices.Sorted(maps.Keys(d.own.Resources.Limits)) {
		// A device plugin offers its devices as a resource with a vendor's domain.
		if amount := d.own.Resources.Limits[name]; strings.Contains(string(name), "/") && amount.Sign() > 0 {
			host.DeviceRequests = append(host.DeviceRequests, api.DeviceRequest{Driver: "cdi", DeviceIDs: []string{string(name)}})
			d.definition.Place("DeviceRequests", d.at("resources/limits"))
		}
	}
	for _, device := range d.own.VolumeDevices {
		host.Devices = append(host.Devices, api.DeviceMapping{PathOnHost: device.DevicePath, PathInContainer: device.DevicePath})
		d.definition.Place("Devices", d.at("volumeDevices"))
	}
	if len(d.own.Resources.Claims) > 0 {
		d.noteUnknown(d.at("resources/claims"), "a driver decides which devices its resource claims bring", controls.DevicesSection)
	}
}
