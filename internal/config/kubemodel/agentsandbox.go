package kubemodel

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file follows the controllers of Agent Sandbox 1.0. Its types have the fields of v1alpha1 and
// v1beta1 together.

const (
	nameHashLabel     = sandboxGroup + "/sandbox-name-hash"
	templateHashLabel = sandboxGroup + "/sandbox-template-ref-hash"
	poolHashLabel     = sandboxGroup + "/warm-pool-sandbox"
	claimLabel        = sandboxGroup + "/claim-uid"
)

type customResource struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Status            dropped `json:"status"`
}

type blueprint struct {
	PodTemplate          corev1.PodTemplateSpec         `json:"podTemplate"`
	VolumeClaimTemplates []corev1.PersistentVolumeClaim `json:"volumeClaimTemplates"`
	Service              dropped                        `json:"service"`
	FailedPodPolicy      dropped                        `json:"failedPodPolicy"`
}

type reference struct {
	Name string `json:"name"`
}

type sandbox struct {
	customResource
	Spec struct {
		blueprint
		ShutdownTime   dropped `json:"shutdownTime"`
		ShutdownPolicy dropped `json:"shutdownPolicy"`
		OperatingMode  dropped `json:"operatingMode"`
		Replicas       dropped `json:"replicas"`
	} `json:"spec"`
}

type sandboxTemplate struct {
	customResource
	Spec struct {
		blueprint
		NetworkPolicy *struct {
			Ingress []networkingv1.NetworkPolicyIngressRule `json:"ingress"`
			Egress  []networkingv1.NetworkPolicyEgressRule  `json:"egress"`
		} `json:"networkPolicy"`
		NetworkPolicyManagement    string  `json:"networkPolicyManagement"`
		EnvVarsInjectionPolicy     dropped `json:"envVarsInjectionPolicy"`
		VolumeClaimTemplatesPolicy dropped `json:"volumeClaimTemplatesPolicy"`
	} `json:"spec"`
}

type sandboxWarmPool struct {
	customResource
	Spec struct {
		Template                    reference `json:"sandboxTemplateRef"`
		Replicas                    dropped   `json:"replicas"`
		UpdateStrategy              dropped   `json:"updateStrategy"`
		ReadinessGracePeriodSeconds dropped   `json:"readinessGracePeriodSeconds"`
	} `json:"spec"`
}

type sandboxClaim struct {
	customResource
	Spec struct {
		// A claim names a pool in v1beta1, and a template in v1alpha1.
		Pool                  reference                      `json:"warmPoolRef"`
		Template              reference                      `json:"sandboxTemplateRef"`
		AdditionalPodMetadata metav1.ObjectMeta              `json:"additionalPodMetadata"`
		VolumeClaimTemplates  []corev1.PersistentVolumeClaim `json:"volumeClaimTemplates"`
		Env                   []struct {
			corev1.EnvVar
			ContainerName string `json:"containerName"`
		} `json:"env"`
		Lifecycle  dropped `json:"lifecycle"`
		PoolPolicy dropped `json:"warmpool"`
	} `json:"spec"`
}

// nameHash is the value by which the controllers' labels stand for a name.
func nameHash(name string) string {
	hash := fnv.New32a()
	hash.Write([]byte(name))
	return fmt.Sprintf("%08x", hash.Sum32())
}

// fromBlueprint drops the labels that only the controller may set.
func fromBlueprint(of, holder Object, b blueprint) *Pod {
	pod := fromTemplate(of, holder, "spec/podTemplate/", b.PodTemplate)
	maps.DeleteFunc(pod.Labels, func(key, _ string) bool { return isReserved(key) })
	pod.claim(b.VolumeClaimTemplates, of.Name())
	return pod
}

func isReserved(label string) bool {
	return strings.HasPrefix(label, sandboxGroup+"/") || strings.HasPrefix(label, extensionsGroup+"/")
}

// podOfSandbox adds no defaults: those come only through a template.
func podOfSandbox(object Object, s *sandbox) *Pod {
	pod := fromBlueprint(object, object, s.Spec.blueprint)
	pod.Labels[nameHashLabel] = nameHash(s.Name)
	// Only a Sandbox that a claim or a pool has made hands on the label that its template's policy selects.
	if owner := metav1.GetControllerOfNoCopy(s); owner != nil && strings.HasPrefix(owner.APIVersion, extensionsGroup+"/") {
		own := map[string]string{"SandboxClaim": claimLabel, "SandboxWarmPool": poolHashLabel}[owner.Kind]
		for _, key := range []string{templateHashLabel, own} {
			if own != "" && s.Labels[key] != "" {
				pod.Labels[key] = s.Labels[key]
			}
		}
	}
	return pod
}

func podOfTemplate(of, holder Object) (*Pod, error) {
	template := holder.Value.(*sandboxTemplate)
	pod := fromBlueprint(of, holder, template.Spec.blueprint)
	pod.Labels[templateHashLabel], pod.generatedLabels = nameHash(template.Name), []string{nameHashLabel, poolHashLabel, claimLabel}
	pod.Spec.AutomountServiceAccountToken = cmp.Or(pod.Spec.AutomountServiceAccountToken, new(false))
	pod.Policy = managedPolicy(holder, template)
	switch {
	case pod.Policy == nil && template.Spec.NetworkPolicy != nil:
		pod.assumptions = append(pod.assumptions, "the networkPolicy of "+holder.String()+" has no effect, as its networkPolicyManagement is Unmanaged")
	case pod.Policy != nil && template.Spec.NetworkPolicy == nil && pod.Spec.DNSPolicy == "":
		// The controller names public resolvers here. sandcheck has no outside address built in.
		pod.assumptions = append(pod.assumptions, "the controller gives it public resolvers in place of the cluster's")
	}
	if holder.GroupVersionKind().Version == "v1alpha1" {
		pod.assumptions = append(pod.assumptions, "the controller has the defaults of Agent Sandbox 1.0; version 0.1 makes no policy unless the template has one")
	}
	var err error
	pod.managed, err = compileManaged(holder, template)
	return pod, err
}

func (w *World) podOfTemplateNamed(of Object, name string) (*Pod, error) {
	if name == "" {
		return nil, of.errorf("spec", "it names no template; v1beta1 has a pool's sandboxTemplateRef and a claim's warmPoolRef")
	}
	template, found := w.last("SandboxTemplate", of.Namespace(), name)
	if !found {
		return nil, MissingError{"SandboxTemplate", name}
	}
	return podOfTemplate(of, template)
}

func (w *World) podOfPool(object Object, pool *sandboxWarmPool) (*Pod, error) {
	return w.podOfTemplateNamed(object, pool.Spec.Template.Name)
}

func (w *World) podOfClaim(object Object, claim *sandboxClaim) (*Pod, error) {
	template := claim.Spec.Template.Name
	if name := claim.Spec.Pool.Name; name != "" {
		pool, found := w.last("SandboxWarmPool", object.Namespace(), name)
		if !found {
			return nil, MissingError{"SandboxWarmPool", name}
		}
		template = pool.Value.(*sandboxWarmPool).Spec.Template.Name
	}
	pod, err := w.podOfTemplateNamed(object, template)
	if err != nil {
		return nil, err
	}
	for key, value := range claim.Spec.AdditionalPodMetadata.Labels {
		if own, set := pod.Labels[key]; set && own != value || isReserved(key) {
			return nil, object.errorf("spec/additionalPodMetadata/labels", "the controller refuses a claim that sets a label of its own or of the template's")
		}
		pod.Labels[key] = value
	}
	pod.claim(claim.Spec.VolumeClaimTemplates, object.Name())
	if len(claim.Spec.Env) > 0 {
		pod.Spec = *pod.Spec.DeepCopy()
	}
	for i, c := range pod.Containers() {
		for _, variable := range claim.Spec.Env {
			if variable.ContainerName == c.Name || variable.ContainerName == "" && i == 0 {
				c.Env = append(c.Env, variable.EnvVar)
			}
		}
	}
	pod.unknown = slices.Concat(pod.unknown, object.Unknown)
	return pod, nil
}

// managedPolicy returns the policy that the controller makes for a template, and nil for none.
func managedPolicy(object Object, template *sandboxTemplate) *networkingv1.NetworkPolicy {
	if template.Spec.NetworkPolicyManagement == "Unmanaged" {
		return nil
	}
	managed := &networkingv1.NetworkPolicy{
		TypeMeta:   metav1.TypeMeta{APIVersion: networkingv1.GroupName + "/v1", Kind: "NetworkPolicy"},
		ObjectMeta: metav1.ObjectMeta{Name: template.Name + "-network-policy", Namespace: object.Namespace()},
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: map[string]string{templateHashLabel: nameHash(template.Name)}},
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress},
		},
	}
	if own := template.Spec.NetworkPolicy; own != nil {
		managed.Spec.Ingress, managed.Spec.Egress = own.Ingress, own.Egress
		return managed
	}
	managed.Spec.Ingress = []networkingv1.NetworkPolicyIngressRule{{From: []networkingv1.NetworkPolicyPeer{{
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: "agent-sandbox-system"}},
		PodSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{"app": "sandbox-router"}},
	}}}}
	// All of the public internet stays open.
	managed.Spec.Egress = []networkingv1.NetworkPolicyEgressRule{{To: []networkingv1.NetworkPolicyPeer{
		{IPBlock: &networkingv1.IPBlock{CIDR: "0.0.0.0/0", Except: []string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16"}}},
		{IPBlock: &networkingv1.IPBlock{CIDR: "::/0", Except: []string{"fc00::/7", "fe80::/10"}}},
	}}}
	return managed
}

func compileManaged(object Object, template *sandboxTemplate) (*policy, error) {
	if management := template.Spec.NetworkPolicyManagement; !slices.Contains([]string{"", "Managed", "Unmanaged"}, management) {
		return nil, object.errorf("spec/networkPolicyManagement", "networkPolicyManagement must be Managed or Unmanaged, not %.40q", management)
	}
	managed := managedPolicy(object, template)
	if managed == nil {
		return nil, nil
	}
	return compilePolicy(object, managed, object.Place.below("spec/networkPolicy/"))
}
