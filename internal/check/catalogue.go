package check

// Catalogue returns every check, by area.
func Catalogue() []Check {
	return []Check{
		isolationMechanism, isolationNamespaces, isolationSyscalls, isolationHostProcess, isolationHostIPC, isolationTerminal,
		isolationResourceLimits, isolationKnownFlaws,

		privilegesUser, privilegesCapabilities, privilegesEscalation, privilegesDevices, privilegesKernelInterfaces,
		filesRootReadOnly, filesHostMounts, filesHostRead, filesHostWrite, filesStartupWrite, filesWorkspaceHooks, filesAssets,

		egressTCP, egressUDP, egressICMP, egressIPv6, egressDNS, egressInternal, egressMetadata, egressHost, egressProxy,
		egressAllowlist, egressStartup, egressInbound,

		credentialsFiles, credentialsEnvironment, credentialsProcesses, credentialsAgentSocket, credentialsInventory, credentialsServiceAccount,
		credentialsKeyring, credentialsBroker, credentialsRevocation,

		tenantsFiles, tenantsNetwork, tenantsProcesses, tenantsLeftovers,

		controlPlaneRuntimeSocket, controlPlaneHostSockets, controlPlaneDescriptors, controlPlaneAPI, controlPlanePermissions, controlPlaneTools,

		monitoringStop, monitoringAlert,

		configurationAsDeclared, configurationPinned, configurationRepeatable,
	}
}
