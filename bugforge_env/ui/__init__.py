"""The Streamlit app that `bugforge ui` serves."""
