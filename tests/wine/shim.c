/* Makes Wine 8 behave as Windows does, where the tests depend on it.
 *
 * It is built as bcryptprimitives.dll, which Wine lacks and every Rust program imports. On being
 * loaded, it points some of that program's other imports at the wrappers below. */
#include <winsock2.h>
#include <ws2tcpip.h>
#include <windows.h>
#include <iphlpapi.h>
#include <ntsecapi.h>
#include <stdio.h>
#include <string.h>
#include <wincrypt.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T count)
{
    return RtlGenRandom(bytes, (ULONG)count);
}

/* Wine finds each socket's process by reading every descriptor of every process, which takes seconds
 * with many sockets. So processes note their own sockets in memory that they share. */
enum { OWNER_SLOTS = 1 << 22, LINUX_LISTEN = 10 };
static DWORD *owners;

/* A listener's remote port is 0. */
static DWORD *owner_of(unsigned port, unsigned remote_port)
{
    return &owners[(port << 16 | remote_port) * 2654435761u >> 10];
}

static int note_owner(SOCKET socket, unsigned remote_port, int outcome)
{
    struct sockaddr_in6 own = {0};
    int error = WSAGetLastError(), size = sizeof own, keeps_alive;
    getsockname(socket, (struct sockaddr *)&own, &size);
    *owner_of(ntohs(own.sin6_port), remote_port) = GetCurrentProcessId();
    /* Wine's own search finds a socket only once its process has used it. */
    size = sizeof keeps_alive;
    getsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, (char *)&keeps_alive, &size);
    WSASetLastError(error);
    return outcome;
}

static int WSAAPI wrap_listen(SOCKET socket, int backlog)
{
    return note_owner(socket, 0, listen(socket, backlog));
}

static int WSAAPI wrap_connect(SOCKET socket, const struct sockaddr *address, int size)
{
    unsigned port = ntohs(((const struct sockaddr_in *)address)->sin_port);
    return note_owner(socket, port, connect(socket, address, size));
}

/* Wine's own search still answers if there is an IPv6 socket, or a caller without this shim. */
static DWORD WINAPI wrap_GetExtendedTcpTable(MIB_TCPTABLE_OWNER_PID *table, DWORD *size, BOOL is_sorted,
                                             ULONG family, TCP_TABLE_CLASS kind, ULONG reserved)
{
    FILE *list = fopen(family == AF_INET ? "Z:/proc/net/tcp" : "Z:/proc/net/tcp6", "rb");
    char line[256], is_listening[1 << 16] = {0};
    DWORD count = 0, room = (*size - sizeof count) / sizeof table->table[0];
    BOOL is_known = list && fgets(line, sizeof line, list);
    while (is_known && fgets(line, sizeof line, list)) {
        unsigned ip, port, remote_ip, remote_port, state, inode;
        is_known = family == AF_INET && sscanf(line, "%*s %x:%x %x:%x %x %*s %*s %*s %*s %*s %u", &ip, &port,
                                               &remote_ip, &remote_port, &state, &inode) == 6;
        if (!is_known || inode == 0)
            continue;
        /* Linux lists the listeners first. */
        is_listening[port] |= state == LINUX_LISTEN;
        volatile DWORD *slot = owner_of(port, remote_port);
        /* A caller notes its socket a moment after it has connected. */
        for (int naps = 0; naps < 100 && !*slot && is_listening[remote_port]; naps++)
            Sleep(5);
        DWORD owner = *slot;
        is_known = owner || !is_listening[remote_port];
        state = state == LINUX_LISTEN ? MIB_TCP_STATE_LISTEN : MIB_TCP_STATE_ESTAB;
        if (count++ < room)
            table->table[count - 1] = (MIB_TCPROW_OWNER_PID){state, ip, htons(port), remote_ip, htons(remote_port), owner};
    }
    if (list)
        fclose(list);
    if (!is_known) {
        /* Wine says that memory has run out when the table grows under it. Windows asks for a larger buffer. */
        DWORD outcome = GetExtendedTcpTable(table, size, is_sorted, family, kind, reserved);
        return outcome == ERROR_OUTOFMEMORY ? ERROR_INSUFFICIENT_BUFFER : outcome;
    }
    table->dwNumEntries = count;
    *size = sizeof count + count * sizeof table->table[0];
    return count > room ? ERROR_INSUFFICIENT_BUFFER : NO_ERROR;
}

/* Wine lets children inherit an accepted socket, although they do not inherit its listener. */
static SOCKET WSAAPI wrap_accept(SOCKET listener, struct sockaddr *address, int *size)
{
    SOCKET accepted = accept(listener, address, size);
    if (accepted != INVALID_SOCKET)
        SetHandleInformation((HANDLE)accepted, HANDLE_FLAG_INHERIT, 0);
    return accepted;
}

/* Wine refuses a configuration that has the field which Windows 8 added at its end. */
static BOOL WINAPI wrap_CertCreateCertificateChainEngine(const void *given, HCERTCHAINENGINE *engine)
{
    enum { SIZE_IN_WINDOWS_7 = 80 };
    union {
        CERT_CHAIN_ENGINE_CONFIG fields;
        BYTE bytes[SIZE_IN_WINDOWS_7];
    } shortened;
    memcpy(shortened.bytes, given, SIZE_IN_WINDOWS_7);
    shortened.fields.cbSize = SIZE_IN_WINDOWS_7;
    return CertCreateCertificateChainEngine(&shortened.fields, engine);
}

/* Wine rejects a certificate with no revocation list, and its policy overlooks a missing issuer. */
static BOOL WINAPI wrap_CertGetCertificateChain(HCERTCHAINENGINE engine, PCCERT_CONTEXT leaf, FILETIME *time,
                                                HCERTSTORE others, CERT_CHAIN_PARA *wanted, DWORD flags,
                                                void *reserved, PCCERT_CHAIN_CONTEXT *chain)
{
    flags &= ~(CERT_CHAIN_REVOCATION_CHECK_END_CERT | CERT_CHAIN_REVOCATION_CHECK_CHAIN |
               CERT_CHAIN_REVOCATION_CHECK_CHAIN_EXCLUDE_ROOT);
    if (!CertGetCertificateChain(engine, leaf, time, others, wanted, flags, reserved, chain))
        return FALSE;
    CERT_TRUST_STATUS *trust = (CERT_TRUST_STATUS *)&(*chain)->TrustStatus;
    if (trust->dwErrorStatus & CERT_TRUST_IS_PARTIAL_CHAIN)
        trust->dwErrorStatus |= CERT_TRUST_IS_UNTRUSTED_ROOT;
    return TRUE;
}

/* Wine compares only DNS names, so it is asked about the name that the mocks have beside their address. */
static BOOL WINAPI wrap_CertVerifyCertificateChainPolicy(LPCSTR policy, PCCERT_CHAIN_CONTEXT chain,
                                                         CERT_CHAIN_POLICY_PARA *given,
                                                         CERT_CHAIN_POLICY_STATUS *verdict)
{
    CERT_CHAIN_POLICY_PARA asked = *given;
    HTTPSPolicyCallbackData server;
    if (policy == CERT_CHAIN_POLICY_SSL && given->pvExtraPolicyPara) {
        server = *(HTTPSPolicyCallbackData *)given->pvExtraPolicyPara;
        if (server.pwszServerName && wcscmp(server.pwszServerName, L"127.0.0.1") == 0)
            server.pwszServerName = L"localhost";
        asked.pvExtraPolicyPara = &server;
    }
    return CertVerifyCertificateChainPolicy(policy, chain, &asked, verdict);
}

#define WRAPPED(name) {#name, (void *)wrap_##name}
static const struct {
    const char *name;
    void *wrapper;
} WRAPPERS[] = {
    WRAPPED(listen),
    WRAPPED(connect),
    WRAPPED(accept),
    WRAPPED(GetExtendedTcpTable),
    WRAPPED(CertCreateCertificateChainEngine),
    WRAPPED(CertGetCertificateChain),
    WRAPPED(CertVerifyCertificateChainPolicy),
};

static void wrap_import(const char *name, IMAGE_THUNK_DATA *address)
{
    for (size_t index = 0; index < ARRAYSIZE(WRAPPERS); index++) {
        DWORD protection;
        if (strcmp(name, WRAPPERS[index].name) == 0 &&
            VirtualProtect(address, sizeof *address, PAGE_READWRITE, &protection)) {
            address->u1.Function = (ULONG_PTR)WRAPPERS[index].wrapper;
            VirtualProtect(address, sizeof *address, protection, &protection);
        }
    }
}

BOOL WINAPI DllMain(HINSTANCE library, DWORD event, void *reserved)
{
    if (event != DLL_PROCESS_ATTACH)
        return TRUE;
    HANDLE shared = CreateFileMappingW(INVALID_HANDLE_VALUE, NULL, PAGE_READWRITE, 0, OWNER_SLOTS * sizeof *owners,
                                       L"socket-owners");
    owners = MapViewOfFile(shared, FILE_MAP_WRITE, 0, 0, 0);
    if (!owners)
        return FALSE;
    BYTE *program = (BYTE *)GetModuleHandleW(NULL);
    IMAGE_NT_HEADERS *headers = (void *)(program + ((IMAGE_DOS_HEADER *)program)->e_lfanew);
    DWORD imports = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
    for (IMAGE_IMPORT_DESCRIPTOR *from = (void *)(program + imports); from->Name; from++) {
        IMAGE_THUNK_DATA *names = (void *)(program + from->OriginalFirstThunk);
        IMAGE_THUNK_DATA *addresses = (void *)(program + from->FirstThunk);
        for (size_t index = 0; names[index].u1.AddressOfData; index++) {
            if (IMAGE_SNAP_BY_ORDINAL(names[index].u1.Ordinal))
                continue;
            IMAGE_IMPORT_BY_NAME *import = (void *)(program + names[index].u1.AddressOfData);
            wrap_import((const char *)import->Name, &addresses[index]);
        }
    }
    return TRUE;
}
