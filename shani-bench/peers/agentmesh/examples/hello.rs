//! The hello-world whose build is timed.

fn main() -> Result<(), agentmesh::ClientError> {
    if agentmesh::AgentMeshClient::new("hello")?.execute_with_governance("greet", None).allowed {
        println!("Hello, world");
    }
    Ok(())
}
